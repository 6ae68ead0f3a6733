// Command gojail runs hostile code in a Linux jail, in milliseconds.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/fullbuild"
	"github.com/gojail/gojail/internal/front/helptext"
	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/jail"
)

const exitFailure = 125

// A command is one of gojail's verbs.
type command struct {
	name, summary string
	declare       declaration // nil if only the full build has it
}

// A declaration makes a command's flags, named by its usage text, and the function that runs it.
type declaration func() (*pflag.FlagSet, action)

type action = func(args []string) (exitCode int)

// commands is a function, since a table that refers to its own users cannot be initialised.
func commands() []command {
	return []command{
		{"run", "run one command (the default)", runCommand},
		{"eval", "run a snippet, or the code in a model's reply; judge it by cases or tests", evalCommand},
		{"batch", "run jobs from JSON Lines on stdin, each in a fresh jail", batchCommand},
		{"serve", "run jobs for HTTP clients, such as SandboxFusion's and Codapi's", serveCommand},
		{"explain", "print the plan for a command, and run nothing", explainCommand},
		{"doctor", "try each wall on this host, and say what is missing", doctorCommand},
		{"bench", "measure start-up and throughput beside other sandboxes", benchCommand},
		{"audit", "list and show past runs", auditCommand},
		{"image", "pull, import, list and remove images", imageCommand},
		{"mcp", "serve agents over the Model Context Protocol", mcpCommand},
		{"completion", "print a shell's completion script", completionCommand},
		{"version", "print the version", versionCommand},
	}
}

func main() {
	settleRuntime()
	args := os.Args[1:]
	if serve := helperNamed(os.Args[0]); serve != nil && len(args) == 0 {
		os.Exit(help(serve))
	}
	if name := filepath.Base(os.Args[0]); name == "gojail-mcp" || name == "gojail-image" { // links to gojail
		args = slices.Insert(args, 0, strings.TrimPrefix(name, "gojail-"))
	}
	os.Exit(dispatch(args))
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
		return dispatch([]string{"version"})
	}
	c, found := findCommand(args[0])
	if found {
		args = args[1:]
	}
	switch {
	case c.name == "run" && len(args) > 1 && args[0] == "--" && os.Getenv(pid1.KeepWarmVariable) == "":
		// Declaring the flags would take 2% of the run.
		return runSpec(jail.Spec{Command: args[1:], Stdin: callersStdin(), Audit: jail.DefaultAudit}, &options.Single{}, false)
	case c.declare == nil:
		return fail(fullbuild.Require())
	}
	_, run := c.declare()
	return run(args)
}

// findCommand returns run if no command has the name.
func findCommand(name string) (command, bool) {
	all := commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	return all[max(i, 0)], i >= 0
}

func overview() string {
	flags, _ := runCommand()
	text := "gojail runs hostile code in a Linux jail, in milliseconds.\n\n" +
		helptext.Usage(flags) + "\nCommands (each has --help):\n"
	for _, c := range commands() {
		text += fmt.Sprintf("  %-11s %s\n", c.name, c.summary)
	}
	return text + helptext.Flags(flags) + `
The exit code is the program's; or 128+N for signal N, 124 for a timeout, 137 for
out of memory or CPU time, 125 for gojail's own failure or bad usage, 126 if the
program is denied or not executable, and 127 if it is not found.
`
}

// withParsed completes a declaration: run is called once the flags are parsed.
func withParsed(flags *pflag.FlagSet, run action) (*pflag.FlagSet, action) {
	return flags, func(args []string) int {
		err := options.Parse(flags, args)
		switch {
		case errors.Is(err, pflag.ErrHelp):
			return printText(helptext.Command(flags))
		case err != nil:
			return refuse(err, asksForJSON(flags, args))
		}
		return run(args)
	}
}

// asksForJSON is for a command line that could not be parsed to its end.
func asksForJSON(flags *pflag.FlagSet, args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	runsAProgram := flags.Lookup("memory") != nil && flags.Lookup("json") != nil
	return runsAProgram && (slices.Contains(args, "--json") || slices.Contains(args, "--json=true"))
}
