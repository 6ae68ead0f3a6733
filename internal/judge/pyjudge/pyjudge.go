// Package pyjudge holds the Python that runs a solution in one jail and its tests in another.
//
//	tests.py  <-- link.py: requests and replies, in the format of wire.py -->  solution.py
//
// The tests' side is trusted, and takes all that the other sends as hostile.
package pyjudge

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
)

var (
	//go:embed wire.py
	wireSource string
	//go:embed link.py
	linkSource string
	//go:embed solution.py
	solutionSource string
	//go:embed tests.py
	testsSource string
)

// The exit codes of the tests' side, beside 0 for tests that have passed. Any other says that they are at fault.
const (
	Failed = 80 // an assertion
	Raised = 81 // another exception
	Lost   = 82 // the solution ended, or did not keep to the format
)

// File is the name of Source in a jail.
const File = "judge.py"

// Source defines both sides, in sys._gojail_judge. They have builtins of their own, which no mock reaches.
var Source = sync.OnceValue(func() string {
	sources := strings.Join([]string{wireSource, linkSource, solutionSource, testsSource}, "\f")
	return "import builtins, sys\n" +
		"sys._gojail_judge = {'__name__': '__gojail__', '__builtins__': dict(vars(builtins))}\n" +
		"for source in r'''" + sources + "'''.split('\\f'): exec(compile(source, '<gojail>', 'exec'), sys._gojail_judge)\n"
})

// Load is a statement that runs Source from dir. A template does so once, which spares each job most of its time.
func Load(dir string) string { return "exec(open(" + strconv.Quote(dir+"/"+File) + ").read(), {})" }

// Start is a program for `python -c`, which runs the tests or the solution in file.
func Start(dir string, isTests bool, file string) string {
	side := "run_solution"
	if isTests {
		side = "run_tests"
	}
	return "import sys\nhasattr(sys, '_gojail_judge') or " + Load(dir) + "\n" +
		"sys._gojail_judge['" + side + "'](" + strconv.Quote(file) + ")"
}
