package jail_test

import (
	_ "embed"
	"fmt"
	"slices"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

//go:embed testdata/probe.py
var probePrelude string

// A route is one of the ways in which code gets into a jail. All must have the same walls.
type route string

const (
	coldRoute    route = "cold"
	warmRoute    route = "warm"
	sessionRoute route = "session"
	gvisorRoute  route = "gvisor"
)

var everyRoute = []route{coldRoute, warmRoute, sessionRoute, gvisorRoute}

// onEachRoute is onEveryRoute for a test that needs a program which ends with its code.
func onEachRoute(t *testing.T, test func(t *testing.T, via route), exceptions ...route) {
	onEveryRoute(t, test, append(exceptions, sessionRoute)...)
}

// onEveryRoute runs a test in parallel on all routes but the exceptions.
func onEveryRoute(t *testing.T, test func(t *testing.T, via route), exceptions ...route) {
	t.Parallel()
	for _, via := range everyRoute {
		if !slices.Contains(exceptions, via) {
			t.Run(string(via), func(t *testing.T) {
				t.Parallel()
				test(t, via)
			})
		}
	}
}

// open returns a function that runs Python code, after the prelude, under the Spec.
func (via route) open(t *testing.T, spec jail.Spec) func(code string) jail.Result {
	t.Helper()
	run := via.openBare(t, spec)
	return func(code string) jail.Result {
		t.Helper()
		return run(probePrelude + code)
	}
}

func (via route) openBare(t *testing.T, spec jail.Spec) func(code string) jail.Result {
	t.Helper()
	testenv.Program(t, "python3")
	spec = patient(spec)
	spec.Env = append(slices.Clip(spec.Env), fmt.Sprint("PATIENCE=", testenv.Patience().Seconds()))
	run := func(code string) (jail.Result, error) {
		spec.Code = code
		return jail.Run(t.Context(), spec)
	}
	switch via {
	case gvisorRoute:
		testenv.Heavy(t)
		testenv.Program(t, "runsc")
		spec.Isolation = "gvisor"
	case warmRoute, sessionRoute:
		pool, err := jail.NewPool(t.Context(), spec, jail.PoolOptions{})
		mustHaveRun(t, err)
		t.Cleanup(func() { pool.Close() })
		var job jail.Job
		if via == sessionRoute {
			job.Session = "probe"
		}
		run = func(code string) (jail.Result, error) {
			job.Code = code
			return pool.Run(t.Context(), job)
		}
	}
	return func(code string) jail.Result {
		t.Helper()
		result, err := run(code)
		mustHaveRun(t, err)
		return result
	}
}

// probe runs code whose assertions must hold.
func (via route) probe(t *testing.T, spec jail.Spec, code string) jail.Result {
	t.Helper()
	result := via.open(t, spec)(code + "\nprint('held')")
	wantOutput(t, result, "held\n")
	return result
}

func probeEveryRoute(t *testing.T, spec jail.Spec, code string, exceptions ...route) {
	onEveryRoute(t, func(t *testing.T, via route) { via.probe(t, spec, code) }, exceptions...)
}

func probeEachRoute(t *testing.T, spec jail.Spec, code string, exceptions ...route) {
	onEachRoute(t, func(t *testing.T, via route) { via.probe(t, spec, code) }, exceptions...)
}
