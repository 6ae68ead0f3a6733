package mcp

import (
	"slices"
	"strings"

	"github.com/gojail/gojail/jail"
)

// cacheOf returns the directory around a path that tools fill by themselves, or "". A model needs one line for it.
func cacheOf(name string) string {
	parts := strings.Split(name, "/")
	caches := []string{".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".venv"}
	end := slices.IndexFunc(parts, func(part string) bool { return slices.Contains(caches, part) })
	return strings.Join(parts[:end+1], "/")
}

// foldCaches leaves one change for each.
func foldCaches(changes []jail.Change) (folded []jail.Change) {
	seen := map[string]bool{}
	for _, c := range changes {
		cache := cacheOf(c.Path)
		if cache != "" && cache != c.Path {
			c = jail.Change{Path: cache, Kind: "modified"}
		}
		if !seen[c.Path] {
			seen[c.Path], folded = true, append(folded, c)
		}
	}
	return folded
}
