package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/jail"
)

const evalUsage = `gojail eval [--lang L] [flags] [FILE]

Runs a snippet, or the code in a model's Markdown reply. Without FILE it reads stdin.
With --cases or --tests it prints a verdict, and exits with 0 only for accepted.

Examples:
  echo 'print(6 * 7)' | gojail eval
  gojail eval --json reply.md
  echo 'select 6 * 7' | gojail eval --lang sql
  gojail eval --cases samples/ solution.cpp
  gojail eval --tests tests.py --block last reply.md`

func evalCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(evalUsage)
	flags.SetInterspersed(true)
	asJSON := flags.Bool("json", false, jsonUsage)
	language := flags.StringP("lang", "l", "",
		"the `LANGUAGE`: python, javascript, typescript, bash, sql, c, cpp, go, java or rust (default: the fence's, or python)")
	block := flags.String("block", "", "`WHICH` of a reply's blocks to run: all (default), first or last")
	judging := options.AddJudging(flags)
	described := options.AddJail(flags).AddSingle()
	return withParsed(flags, func([]string) int {
		spec, err := described.Spec()
		if err == nil {
			spec.Language, spec.Block = *language, cmp.Or(*block, string(snippet.All))
			err = readCode(&spec, judging, flags.Args(), described.Session != "")
		}
		if err != nil {
			return refuse(err, *asJSON)
		}
		return runSpec(spec, described, *asJSON)
	})
}

func readCode(spec *jail.Spec, judging *options.Judging, files []string, isStep bool) error {
	languages, err := options.LanguagesOf(spec)
	if err != nil {
		return err
	}
	// All that can be refused comes before waiting for input.
	choice, err := snippet.ParseChoice(spec.Block)
	if err == nil && spec.Language != "" {
		_, err = languages.Lookup(spec.Language)
	}
	if err = cmp.Or(err, judging.Read(spec, languages)); err != nil {
		return err
	}
	switch {
	case isStep && isJudged(spec):
		return errors.New("cases and tests run in fresh jails: leave out --session")
	case len(files) > 1:
		return errors.New("eval takes one FILE, or reads stdin")
	case len(files) == 1 && files[0] != "-":
		if spec.Language = cmp.Or(spec.Language, options.LanguageOf(files[0], languages)); !isJudged(spec) {
			spec.Stdin = callersStdin()
		}
	default:
		files = nil
	}
	if spec.Reply, err = readReply(files); err != nil || !isStep {
		return err
	}
	// A step's streams depend on its language.
	code, language, err := languages.Extract(spec.Reply, spec.Language, choice)
	spec.Code, spec.Language, spec.Reply, spec.Block = code, language.Name, "", ""
	return err
}

func readReply(files []string) (_ string, err error) {
	const longest = 16 << 20
	source := os.Stdin
	if files != nil {
		if source, err = os.Open(files[0]); err != nil {
			return "", fmt.Errorf("cannot read the code: %w; FILE is a path, and code itself goes to stdin", err)
		}
		defer source.Close()
	}
	reply, err := io.ReadAll(io.LimitReader(source, longest+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the code: %w", err)
	} else if len(reply) > longest {
		return "", errors.New("the code is over the limit of 16 MiB: pass data in a volume, with -v")
	}
	return string(reply), nil
}

func isJudged(spec *jail.Spec) bool { return spec.Cases != nil || spec.Tests != "" }
