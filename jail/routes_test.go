package jail_test

import (
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

//go:embed testdata/probe.py
var probePrelude string

// A route is one of the ways in which code gets into a jail. All must have the same walls.
// test/mutate finds a route's subtest by its name.
type route string

const (
	coldRoute    route = "cold"
	warmRoute    route = "warm"
	sessionRoute route = "session"
	stepRoute    route = "step" // a fork of a session's init, as commands and background code are
	gvisorRoute  route = "gvisor"
	microvmRoute route = "microvm"
	shippedRoute route = "shipped" // the built command, which forks its init before the Go runtime starts
)

var everyRoute = []route{coldRoute, warmRoute, sessionRoute, stepRoute, gvisorRoute, shippedRoute, microvmRoute}

// That route boots an emulated guest for each run, and so is taken only on request.
var withMicroVM = os.Getenv("GOJAIL_TEST_MICROVM") != ""

// inTurn runs a test on all routes but the exceptions, one after another.
func inTurn(t *testing.T, test func(t *testing.T, via route), exceptions ...route) {
	for _, via := range everyRoute {
		if !slices.Contains(exceptions, via) && (via != microvmRoute || withMicroVM) {
			t.Run(string(via), func(t *testing.T) { test(t, via) })
		}
	}
}

// onEveryRoute is inTurn in parallel.
func onEveryRoute(t *testing.T, test func(t *testing.T, via route), exceptions ...route) {
	t.Parallel()
	inTurn(t, func(t *testing.T, via route) {
		t.Parallel()
		test(t, via)
	}, exceptions...)
}

// onEachRoute is onEveryRoute for a test that needs a program which ends with its code.
func onEachRoute(t *testing.T, test func(t *testing.T, via route), exceptions ...route) {
	onEveryRoute(t, test, append(exceptions, sessionRoute)...)
}

// inChildren is onEveryRoute with each route in a process of its own, as by testenv.InChild.
func inChildren(t *testing.T, attributes *syscall.SysProcAttr, test func(*testing.T, route), exceptions ...route) {
	t.Parallel()
	inTurn(t, func(t *testing.T, via route) {
		via.prepareForChildren(t)
		if testenv.InChild(t, attributes) {
			test(t, via)
		}
	}, exceptions...)
}

// prepareForChildren builds the command once, for children that may be unable to.
func (via route) prepareForChildren(t *testing.T) {
	if via == shippedRoute {
		mustShip(t)
	}
}

// open returns a function that runs Python code, after the prelude, under the Spec.
func (via route) open(t *testing.T, spec jail.Spec) func(code string) jail.Result {
	t.Helper()
	run := via.connect(t, spec)
	return func(code string) jail.Result {
		t.Helper()
		return via.arrived(t, spec, run(probePrelude+code))
	}
}

// announce tells the test that the code was reached, and whether a pool's job started cold. A warm
// one has had no execve since it got its variable, so the kernel's copy of the environment lacks it.
const announce = `import os
with open("/proc/self/environ", "rb") as _file:
    os.write(2, b"<cold job>" if b"OWN_TO_THE_JOB=" in _file.read() else b"<reached>")
`

// connect returns a function that runs bare Python code, from any goroutine. What that returns is for arrived.
func (via route) connect(t *testing.T, spec jail.Spec) func(code string) ending {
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
		spec = underGVisor(t, spec)
	case microvmRoute:
		spec = inMicroVM(t, spec)
	case shippedRoute:
		binary := mustShip(t)
		flags, err := flagsFor(spec, t.TempDir())
		testenv.Check(t, err)
		run = func(code string) (jail.Result, error) { return evalCommand(t.Context(), binary, flags, code) }
	case stepRoute:
		run = func(code string) (jail.Result, error) {
			session, err := jail.NewSession(t.Context(), spec)
			if err != nil {
				return jail.ResultOf(err), err
			}
			defer session.Close()
			return session.Run(t.Context(), jail.Job{Code: code, Background: true, Limits: jail.Limits{Timeout: spec.Limits.Timeout}})
		}
	case warmRoute, sessionRoute:
		pool, job := openPool(t, spec, jail.PoolOptions{Jobs: 1}), jail.Job{Session: "probe"}
		if via == warmRoute {
			job = jail.Job{Env: []string{"OWN_TO_THE_JOB=1"}}
		}
		run = func(code string) (jail.Result, error) {
			job.Code = code
			return pool.Run(t.Context(), job)
		}
	}
	return func(code string) ending {
		result, err := run(announce + code)
		return ending{result, err}
	}
}

// arrived returns the result of code that took the route, without its announcement. A pool that had
// fallen back to cold starts would pass most tests, so that is a failure.
func (via route) arrived(t *testing.T, spec jail.Spec, end ending) jail.Result {
	t.Helper()
	mustHaveRun(t, end.err)
	if strings.Contains(end.Stderr, "<cold job>") && !startsCold(spec) {
		t.Fatalf("the job was not warm: %s", describe(end.Result))
	}
	announced := end.Stderr
	end.Stderr = strings.NewReplacer("<reached>", "", "<cold job>", "").Replace(announced)
	if end.Stderr != announced {
		t.Log(testenv.Reached)
	}
	return end.Result
}

// startsCold is true of the Specs under which docs/batch.md promises no warm start.
func startsCold(spec jail.Spec) bool {
	writable := func(v jail.Volume) bool { return v.Mode == jail.ReadWrite || v.Mode == jail.CopyOnWrite }
	return slices.ContainsFunc(spec.Volumes, writable) || spec.Seccomp.Profile != nil || spec.Seccomp.TraceDenied ||
		strings.HasPrefix(spec.User, "0:")
}

// probe runs code whose assertions must hold.
func (via route) probe(t *testing.T, spec jail.Spec, code string) jail.Result {
	t.Helper()
	result := via.open(t, spec)(code + "\nprint('held')")
	wantOutput(t, result, "held\n")
	return result
}

// probeAfter is probe for code that waits, in its jail, until meanwhile has been called with its pid on the host.
func (via route) probeAfter(t *testing.T, spec jail.Spec, meanwhile func(program int), code string) {
	t.Helper()
	run, seconds, ended := via.connect(t, spec), uniqueSeconds(), make(chan ending, 1)
	go func() {
		ended <- run(probePrelude + "subprocess.run(['sleep', '" + seconds + "'])\n" + code + "\nprint('held')")
	}()
	sleeper := awaitSleeper(t, seconds)
	meanwhile(parentOf(sleeper))
	testenv.Check(t, syscall.Kill(sleeper, syscall.SIGKILL))
	wantOutput(t, via.arrived(t, spec, <-ended), "held\n")
}

func probeEveryRoute(t *testing.T, spec jail.Spec, code string, exceptions ...route) {
	onEveryRoute(t, func(t *testing.T, via route) { via.probe(t, spec, code) }, exceptions...)
}

func probeEachRoute(t *testing.T, spec jail.Spec, code string, exceptions ...route) {
	onEachRoute(t, func(t *testing.T, via route) { via.probe(t, spec, code) }, exceptions...)
}
