package interp

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const asdfPluginLine = "# asdf-plugin:"

func isAsdfShim(prog program) bool {
	return prog.isScript() && strings.Contains(prog.head, "\n"+asdfPluginLine)
}

// asdfSelections returns the selection of each plugin that the shim lists.
func (r *resolver) asdfSelections(shim program) ([]selection, error) {
	workDir, err := r.workDir()
	if err != nil {
		return nil, err
	}
	dirs := append(slices.Collect(upward(workDir)), r.envPath("HOME", ""))
	var selections []selection
	var seen []string
	text, _ := readConfig(shim.real)
	for line := range strings.Lines(text) {
		rest, ok := strings.CutPrefix(line, asdfPluginLine)
		tool, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if !ok || !isPlainName(tool) || slices.Contains(seen, tool) {
			continue
		}
		seen = append(seen, tool)
		versions, origin := r.asdfVersions(tool, dirs)
		if len(versions) > 0 {
			store := filepath.Join(shim.real, "../../installs", tool)
			selections = append(selections, selection{tool: tool, versions: versions, origin: origin, store: store})
		}
	}
	if len(selections) == 0 {
		return nil, fmt.Errorf("asdf has no version set for %q: choose one in .tool-versions", shim.name())
	}
	return selections, nil
}

// asdfVersions follows the tool's variable, then the first of dirs with a file that names the tool.
func (r *resolver) asdfVersions(tool string, dirs []string) (versions []string, origin string) {
	origin = versionVariable("ASDF", tool)
	versions = strings.Fields(r.caller.Getenv(origin))
	if len(versions) > 0 {
		return versions, origin
	}
	name := cmp.Or(r.caller.Getenv("ASDF_TOOL_VERSIONS_FILENAME"), r.caller.Getenv("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME"),
		".tool-versions")
	settings, _ := readConfig(r.envPath("ASDF_CONFIG_FILE", ".asdfrc"))
	legacy := setting(settings, "legacy_version_file") == "yes"
	for _, dir := range dirs {
		origin = filepath.Join(dir, name)
		text, _ := readConfig(origin)
		for _, s := range parseToolVersions(text) {
			if s.tool == tool {
				return s.versions, origin
			}
		}
		if legacy {
			versions, origin = languageVersionFile(dir, tool)
			if len(versions) > 0 {
				return versions, origin
			}
		}
	}
	return nil, ""
}

// parseToolVersions reads .tool-versions: a tool and its versions on each line.
func parseToolVersions(text string) (selections []selection) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(strings.ReplaceAll(line, " ref:", " ref-")); len(words) > 1 {
			selections = append(selections, selection{tool: words[0], versions: words[1:]})
		}
	}
	return selections
}

// languageVersionFile reads the file in dir, such as .nvmrc, that the tool's own managers use.
func languageVersionFile(dir, tool string) (versions []string, origin string) {
	names := []string{"." + tool + "-version"}
	if tool == "node" || tool == "nodejs" {
		names = []string{".nvmrc", ".node-version"}
	}
	for _, name := range names {
		origin = filepath.Join(dir, name)
		text, _ := readConfig(origin)
		for _, version := range parseVersionFile(text) {
			versions = append(versions, strings.TrimPrefix(version, "v"))
		}
		if len(versions) > 0 {
			break
		}
	}
	return versions, origin
}
