// Command mutate removes each wall in turn, and checks that a test notices on each route into a jail.
// The checkout is not changed: the compiler gets an overlay. Run it there as root, on a host with cgroups:
//
//	go run ./test/mutate [WORD...]
//
// Each WORD chooses the walls whose names have it.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	chosen, err := choose(mutations(), os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	var dirs, tests []string
	for _, m := range chosen {
		dirs, tests = append(dirs, m.dir), append(tests, m.test)
	}
	intact, err := runTests(dirs, tests, "")
	if err != nil {
		log.Fatal(err)
	}
	failed := false
	for _, m := range chosen {
		verdict, err := m.try(intact)
		if err != nil {
			verdict, failed = "FAIL: "+err.Error(), true
		}
		fmt.Printf("%-30s %s\n", m.wall, verdict)
	}
	if failed {
		os.Exit(1)
	}
}

func choose(all []mutation, words []string) ([]mutation, error) {
	if len(words) == 0 {
		return all, nil
	}
	var chosen []mutation
	for _, word := range words {
		named := slices.DeleteFunc(slices.Clone(all), func(m mutation) bool { return !strings.Contains(m.wall, word) })
		if len(named) == 0 {
			return nil, fmt.Errorf("no wall's name has %q: see test/mutate/mutations.go", word)
		}
		chosen = append(chosen, named...)
	}
	return chosen, nil
}

// A mutation takes a wall away by replacing text in a file, which must fail a test.
type mutation struct {
	wall, test, file, old, new string
	routes                     []string // on which the test must fail; none if it takes no routes
	dir                        string   // of the test's package
}

func replace(wall, test, file, old, with string) mutation {
	return mutation{wall, test, file, old, with, []string{cold, warm, shipped}, "./jail"}
}

// without removes the rest of a line.
func without(wall, test, file, statement string) mutation {
	return replace(wall, test, file, statement, "// ")
}

// on is for a wall that only some routes have, or get from this code.
func (m mutation) on(routes ...string) mutation {
	m.routes = routes
	return m
}

// once is for a test that takes no routes.
func (m mutation) once() mutation { return m.on() }

// in is for a test of another package than jail.
func (m mutation) in(dir string) mutation {
	m.dir = "./" + dir
	return m.once()
}

func (m mutation) try(intact results) (verdict string, err error) {
	if before := intact[m.test]; before.action != "pass" {
		return "", fmt.Errorf("%s does not pass with the wall in place:\n%s", m.test, intact.outputOf(m.test))
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	overlay, err := m.writeOverlay(dir)
	if err != nil {
		return "", err
	}
	mutant, err := runTests([]string{m.dir}, []string{m.test}, overlay)
	if err != nil {
		return "", err
	}
	if len(m.routes) == 0 {
		return "noticed by " + m.test, mutant.noticed(m.test)
	}
	for _, route := range m.routes {
		err = errors.Join(err, mutant.noticedOn(m.test, route))
	}
	return "noticed by " + m.test + ": " + strings.Join(m.routes, ", "), err
}

func (m mutation) writeOverlay(dir string) (overlay string, err error) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		return "", err
	}
	if !strings.Contains(string(source), m.old) {
		return "", fmt.Errorf("%s no longer has %q", m.file, m.old)
	}
	mutant, overlay := filepath.Join(dir, "mutant"), filepath.Join(dir, "overlay.json")
	mapping, err := json.Marshal(map[string]any{"Replace": map[string]string{m.file: mutant}})
	changed := strings.ReplaceAll(string(source), m.old, m.new)
	return overlay, errors.Join(err, os.WriteFile(mutant, []byte(changed), 0o600), os.WriteFile(overlay, mapping, 0o600))
}
