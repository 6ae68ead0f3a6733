package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/jail"
)

const evalUsage = `gojail eval [--lang L] [flags] [FILE]

Runs a snippet, or the code in a model's Markdown reply. Without FILE it reads stdin.

Examples:
  echo 'print(6 * 7)' | gojail eval
  gojail eval --json reply.md
  echo 'select 6 * 7' | gojail eval --lang sql`

const maxReply = 16 << 20

type evalOptions struct {
	runOptions
	language string
}

func evalFlags() *pflag.FlagSet { return new(evalOptions).flags() }

func (o *evalOptions) flags() *pflag.FlagSet {
	flags := o.runOptions.flags(evalUsage)
	flags.SetInterspersed(true)
	flags.StringVarP(&o.language, "lang", "l", "", "the `LANGUAGE`: python, javascript, bash or sql (default: the fence's, or python)")
	o.jail.AddPreload()
	flags.Lookup("preload").Hidden = true // accepted, but one run has nothing to gain from it
	return flags
}

func evalCommand(args []string) int {
	var o evalOptions
	flags := o.flags()
	if exitCode, ok := parse(flags, args); !ok {
		return exitCode
	}
	spec, err := o.jail.Spec()
	if err == nil {
		err = o.readCode(&spec, flags.Args())
	}
	if err != nil {
		return refuse(err, o.json)
	}
	return runSpec(spec, o.json)
}

func (o *evalOptions) readCode(spec *jail.Spec, files []string) (err error) {
	if o.language != "" { // before waiting for input
		if _, err := snippet.Lookup(o.language); err != nil {
			return err
		}
	}
	source := os.Stdin
	switch {
	case len(files) > 1:
		return errors.New("eval takes one FILE, or reads stdin")
	case len(files) == 1 && files[0] != "-":
		if source, err = os.Open(files[0]); err != nil {
			return fmt.Errorf("cannot read the code: %w; FILE is a path, and code itself goes to stdin", err)
		}
		defer source.Close()
		spec.Stdin = callersStdin()
	}
	reply, err := io.ReadAll(io.LimitReader(source, maxReply+1))
	if err != nil {
		return fmt.Errorf("cannot read the code: %w", err)
	} else if len(reply) > maxReply {
		return errors.New("the code is over the limit of 16 MiB: pass data in a volume, with -v")
	}
	spec.Code, spec.Language, err = jail.ExtractCode(string(reply), o.languageOf(files))
	return err
}

// languageOf lets a source file's extension stand in for --lang.
func (o *evalOptions) languageOf(files []string) string {
	if o.language == "" && len(files) == 1 {
		if language, err := snippet.Lookup(strings.TrimPrefix(filepath.Ext(files[0]), ".")); err == nil && filepath.Ext(files[0]) != "" {
			return language.Name
		}
	}
	return o.language
}
