package main

import (
	"errors"
	"os/exec"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/companion"
	"github.com/gojail/gojail/internal/front/manual"
)

const completionUsage = `gojail completion bash|zsh|fish|man

Prints a shell's completion script, or the man page.

Examples:
  source <(gojail completion bash)
  gojail completion zsh > "${fpath[1]}/_gojail"
  gojail completion fish > ~/.config/fish/completions/gojail.fish
  gojail completion man | man -l -`

func completionFlags() *pflag.FlagSet {
	flags := newFlags(completionUsage)
	flags.SetInterspersed(true)
	flags.Bool("words", false, "for the scripts: complete the last of the words after --")
	flags.Lookup("words").Hidden = true
	return flags
}

func completionCommand(args []string) int {
	flags := completionFlags()
	if exitCode, ok := parse(flags, args); !ok {
		return exitCode
	}
	if flags.Changed("words") {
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
}

func documentedCommands() (all []manual.Command) {
	for _, c := range commands() {
		documented := manual.Command{Name: c.name, Summary: c.summary}
		if c.flags != nil {
			documented.Flags = c.flags()
		} else {
			documented.Help = func(verb ...string) string { return companionHelp("gojail-"+c.name, verb) }
		}
		all = append(all, documented)
	}
	return all
}

func companionHelp(name string, verb []string) string {
	path, err := companion.Find(name)
	if err != nil {
		return ""
	}
	help, _ := exec.Command(path, append(verb, "--help")...).Output()
	return string(help)
}
