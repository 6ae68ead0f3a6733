// Command gojail runs hostile code in a Linux jail, in milliseconds.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/text/printable"
)

const exitFailure = 125

// A command is one of gojail's verbs.
type command struct {
	name, summary string
	run           func(args []string) (exitCode int)
	flags         func() *pflag.FlagSet // nil if a companion has them
}

// commands is a function, since a table that refers to its own users cannot be initialised.
func commands() []command {
	return []command{
		{"run", "run one command (the default)", runCommand, runFlags},
		{"eval", "run a snippet, or the code in a model's Markdown reply", evalCommand, evalFlags},
		{"batch", "run jobs from JSON Lines on stdin, each in a fresh jail", batchCommand, batchFlags},
		{"explain", "print the plan for a command, and run nothing", explainCommand, explainFlags},
		{"doctor", "try each wall on this host, and say what is missing", doctorCommand, doctorFlags},
		{"bench", "measure start-up and throughput beside other sandboxes", benchCommand, benchFlags},
		{"audit", "list and show past runs", auditCommand, auditFlags},
		{"image", "pull, import, list and remove images", companionCommand("gojail-image"), nil},
		{"mcp", "serve agents over the Model Context Protocol", companionCommand("gojail-mcp"), nil},
		{"completion", "print a shell's completion script", completionCommand, completionFlags},
		{"version", "print the version", versionCommand, versionFlags},
	}
}

func main() {
	reserveStack(false)
	os.Exit(dispatch(os.Args[1:]))
}

func dispatch(args []string) int {
	switch {
	case len(args) == 0:
		fmt.Fprint(os.Stderr, overview())
		return exitFailure
	case args[0] == "--help" || args[0] == "-h" || args[0] == "help" && len(args) == 1:
		return printText(overview())
	case args[0] == "help":
		return dispatch([]string{args[1], "--help"})
	case args[0] == "--version":
		return versionCommand(nil)
	}
	if c, found := findCommand(args[0]); found {
		return c.run(args[1:])
	}
	return runCommand(args)
}

func findCommand(name string) (command, bool) {
	all := commands()
	if i := slices.IndexFunc(all, func(c command) bool { return c.name == name }); i >= 0 {
		return all[i], true
	}
	return command{}, false
}

func overview() string {
	text := "gojail runs hostile code in a Linux jail, in milliseconds.\n\n" + options.Help(runFlags()) + "\nCommands (each has --help):\n"
	for _, c := range commands() {
		text += fmt.Sprintf("  %-11s %s\n", c.name, c.summary)
	}
	return text + `
The exit code is the program's; or 128+N for signal N, 124 for a timeout, 137 for
out of memory or CPU time, 125 for gojail's own failure or bad usage, 126 if the
program is denied or not executable, and 127 if it is not found.
`
}

func newFlags(usage string) *pflag.FlagSet { return options.NewFlagSet(usage) }

// parse reports whether the command should go on, or else how to exit.
func parse(flags *pflag.FlagSet, args []string) (exitCode int, ok bool) {
	err := options.Parse(flags, args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return printText(options.Help(flags)), false
	case err != nil:
		return refuse(err, asksForJSON(flags, args)), false
	}
	return 0, true
}

// asksForJSON is for a command line that could not be parsed to its end.
func asksForJSON(flags *pflag.FlagSet, args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	runsAProgram := flags.Lookup("memory") != nil && flags.Lookup("json") != nil
	return runsAProgram && (slices.Contains(args, "--json") || slices.Contains(args, "--json=true"))
}

func fail(err error) int {
	fmt.Fprintln(os.Stderr, "gojail:", printable.Text(err.Error()))
	return exitFailure
}
