package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/text/shellquote"
)

const runUsage = `gojail [flags] -- COMMAND [ARG...]

Examples:
  gojail -- python -c 'print(6 * 7)'
  gojail -v .:/work -w /work -- python script.py         # the directory, read-only
  gojail -m 1g --timeout 1m --json -- node -p '6 * 7'    # a result as one JSON line
  gojail --output results -- sh -c 'date > /tmp/out/now' # bring files back
  gojail --allow-host example.org -- curl https://example.org
  gojail --keep-warm 5m -- python -c 'print(6 * 7)'      # faster from the second time on
  gojail -v .:/w:cow -w /w --patch out.patch -- make fmt # changes come back as a patch
  gojail --session a -- sh -c 'date > kept'              # a jail that lasts, until its --close
  gojail --timeout 0 -- python                           # a REPL`

const jsonUsage = "capture the output, and print the result as one line"

func runCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(runUsage)
	asJSON := flags.Bool("json", false, jsonUsage)
	described := options.AddJail(flags).AddSingle()
	return withParsed(flags, func(args []string) int {
		spec, err := described.Spec()
		runsNothing := flags.NArg() == 0 && described.Session != "" && (described.Close || spec.Diff)
		if err == nil && !runsNothing {
			spec.Command, err = commandAfterDashes(flags, args)
		}
		if err != nil {
			return refuse(err, *asJSON)
		}
		spec.Stdin = callersStdin()
		return runSpec(spec, described, *asJSON)
	})
}

func commandAfterDashes(flags *pflag.FlagSet, args []string) ([]string, error) {
	words := flags.Args()
	if len(words) == 0 {
		return nil, errors.New("there is no command to run: give one after --, as in: gojail -- python -c 'print(1)'")
	}
	if flags.ArgsLenAtDash() == 0 {
		return words, nil
	}
	if _, found := findCommand(words[0]); found {
		return nil, fmt.Errorf("flags go after the command's name: gojail %s [flags]", words[0])
	}
	var names []string
	for _, c := range commands() {
		names = append(names, c.name)
	}
	// The synopsis starts with the verb, if there is one, and a suggestion without it would run the program.
	verb, _, _ := strings.Cut(flags.Name(), " [")
	given := args[:len(args)-len(words)]
	if command := words[1:]; len(command) > 0 && looksLikeImage(words[0]) {
		if command[0] == "--" {
			command = command[1:]
		}
		meant := slices.Concat(given, []string{"--image", words[0], "--"}, command)
		return nil, fmt.Errorf("an image goes in --image, and the command after --: %s %.1000s",
			verb, shellquote.Join(meant))
	}
	meant := slices.Concat(given, []string{"--"}, words)
	return nil, fmt.Errorf("%.60q is not a gojail command%s; to run a program, put -- before it: %s %.1000s",
		words[0], options.DidYouMean("", words[0], names), verb, shellquote.Join(meant))
}

// looksLikeImage is true of a name with a tag or digest, where `docker run` would take one.
func looksLikeImage(word string) bool {
	return strings.Contains(word, ":") && !strings.ContainsAny(word, " =") && !strings.ContainsAny(word[:1], "./")
}
