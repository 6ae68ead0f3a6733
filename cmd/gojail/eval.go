package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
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

func evalCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(evalUsage)
	flags.SetInterspersed(true)
	asJSON := flags.Bool("json", false, jsonUsage)
	shared := options.AddJail(flags)
	language := flags.StringP("lang", "l", "",
		"the `LANGUAGE`: python, javascript, bash or sql (default: the fence's, or python)")
	described := shared.AddSingle()
	return withParsed(flags, func([]string) int {
		spec, err := described.Spec()
		if err == nil {
			err = readCode(&spec, *language, flags.Args())
		}
		if err != nil {
			return refuse(err, *asJSON)
		}
		return runSpec(spec, described, *asJSON)
	})
}

func readCode(spec *jail.Spec, language string, files []string) (err error) {
	if language != "" { // before waiting for input
		if _, err := snippet.Lookup(language); err != nil {
			return err
		}
	}
	source := os.Stdin
	switch {
	case len(files) > 1:
		return errors.New("eval takes one FILE, or reads stdin")
	case len(files) == 1 && files[0] != "-":
		source, err = os.Open(files[0])
		if err != nil {
			return fmt.Errorf("cannot read the code: %w; FILE is a path, and code itself goes to stdin", err)
		}
		defer source.Close()
		spec.Stdin = callersStdin()
		language = cmp.Or(language, languageOf(files[0]))
	}
	reply, err := io.ReadAll(io.LimitReader(source, maxReply+1))
	if err != nil {
		return fmt.Errorf("cannot read the code: %w", err)
	} else if len(reply) > maxReply {
		return errors.New("the code is over the limit of 16 MiB: pass data in a volume, with -v")
	}
	spec.Code, spec.Language, err = jail.ExtractCode(string(reply), language)
	return err
}

// languageOf lets a source file's extension stand in for --lang.
func languageOf(file string) string {
	extension := filepath.Ext(file)
	language, err := snippet.Lookup(strings.TrimPrefix(extension, "."))
	if err != nil || extension == "" {
		return ""
	}
	return language.Name
}
