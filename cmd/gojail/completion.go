//go:build !lean

package main

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/image"
	"github.com/gojail/gojail/internal/front/manual"
	"github.com/gojail/gojail/internal/front/options"
)

const completionUsage = `gojail completion bash|zsh|fish|man

Prints a shell's completion script, or the man page.

Examples:
  source <(gojail completion bash)
  gojail completion zsh > "${fpath[1]}/_gojail"
  gojail completion fish > ~/.config/fish/completions/gojail.fish
  gojail completion man | man -l -`

func completionCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(completionUsage)
	flags.SetInterspersed(true)
	words := flags.Bool("words", false, "for the scripts: complete the last of the words after --")
	flags.Lookup("words").Hidden = true
	return withParsed(flags, func([]string) int {
		if *words {
			return printText(manual.Complete(documentedCommands(), flags.Args()))
		}
		switch strings.Join(flags.Args(), " ") {
		case "bash":
			return printText(manual.Bash)
		case "zsh":
			return printText(manual.Zsh)
		case "fish":
			return printText(manual.Fish)
		case "man":
			return printText(manual.ManPage(documentedCommands(), overview(), currentVersion()))
		}
		return fail(errors.New("name one of bash, zsh, fish and man, as in: gojail completion bash"))
	})
}

func documentedCommands() (all []manual.Command) {
	for _, c := range commands() {
		documented := manual.Command{Name: c.name, Summary: c.summary}
		documented.Flags, _ = c.declare()
		if c.name == "image" {
			documented.VerbFlags = image.VerbFlags()
		}
		all = append(all, documented)
	}
	return all
}
