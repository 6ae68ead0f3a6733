package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/testenv"
)

// The routes into a jail, as package jail's tests name their subtests.
const cold, warm, shipped = "cold", "warm", "shipped"

// results are those of tests and subtests, by their full names.
type results map[string]result

type result struct{ action, output string } // the action is pass, fail or skip

// runTests passes the overlay in GOFLAGS, so that it also reaches the `make build` of the shipped route.
func runTests(dirs, tests []string, overlay string) (results, error) {
	command := exec.Command("go", "test", "-json", "-count=1", "-trimpath", "-vet=off",
		"-run", "^("+strings.Join(tests, "|")+")$", "-skip", "/^gvisor|//^gvisor|/^session$|/^step$")
	command.Args = append(command.Args, dirs...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOJAIL=", "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay,
		"GOJAIL_TEST_PATIENCE=10s") // some walls' absence shows as a wait
	command.Stderr = os.Stderr
	events, exit := command.Output()
	all := results{}
	for line := range bytes.Lines(events) {
		var event struct{ Action, Test, Output string }
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("go test printed %q: %w", line, err)
		}
		r := all[event.Test]
		r.output += event.Output
		if slices.Contains([]string{"pass", "fail", "skip"}, event.Action) {
			r.action = event.Action
		}
		all[event.Test] = r
	}
	if exit != nil && all[tests[0]].action == "" {
		return nil, fmt.Errorf("the tests did not run: %w\n%s", exit, all[""].output)
	}
	return all, nil
}

// within lists the test and its subtests.
func (all results) within(test string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		return !strings.HasPrefix(name+"/", test+"/")
	})
}

func (all results) outputOf(test string) (output string) {
	for _, name := range all.within(test) {
		output += all[name].output
	}
	return output
}

// noticed returns nil if the test failed, and not merely because its jail would not start.
func (all results) noticed(test string) error {
	switch output := all.outputOf(test); {
	case all[test].action != "fail":
		return fmt.Errorf("%s does not fail without it", test)
	case strings.Contains(output, ": cannot "):
		return fmt.Errorf("the jail did not start:\n%s", output)
	}
	return nil
}

// noticedOn returns nil if the test failed on the route, after its probe had run there.
func (all results) noticedOn(test, route string) error {
	err := fmt.Errorf("%s does not fail without it on the %s route", test, route)
	for _, name := range all.within(test) {
		r := all[name]
		if path.Base(name) != route || r.action != "fail" {
			continue
		}
		if strings.Contains(r.output, testenv.Reached) {
			return nil
		}
		err = fmt.Errorf("the probe did not run on the %s route:\n%s", route, r.output)
	}
	return err
}
