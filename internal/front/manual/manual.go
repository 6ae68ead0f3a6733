// Package manual derives shell completion and the man page from gojail's commands and their
// flags, so that neither can drift from --help.
package manual

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A Command is one of gojail's verbs. In a list, the first is the one that needs no name.
type Command struct {
	Name, Summary string

	// Flags are named by the command's usage text. They are nil if a companion has them.
	Flags *pflag.FlagSet

	// Help asks the companion about itself or one of its verbs. It is empty if that fails.
	Help func(verb ...string) string
}

func (c Command) flags(verb ...string) *pflag.FlagSet {
	if c.Flags != nil {
		return c.Flags
	}
	return flagsInHelp(c.Help(verb...))
}

// flagsInHelp reads pflag's lines back: "  -m, --memory SIZE   what it does".
func flagsInHelp(help string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(help, pflag.ContinueOnError)
	for line := range strings.Lines(help) {
		spelling, usage, _ := strings.Cut(strings.TrimSpace(line), "  ")
		var letter string
		if len(spelling) > 4 && spelling[0] == '-' && spelling[2:4] == ", " {
			letter, spelling = spelling[1:2], spelling[4:]
		}
		spelling, isFlag := strings.CutPrefix(spelling, "--")
		name, value, _ := strings.Cut(spelling, " ")
		name, _, _ = strings.Cut(name, "[") // --json[=true|false]
		if !isFlag || name == "" || flags.Lookup(name) != nil || flags.ShorthandLookup(letter) != nil {
			continue
		}
		if usage = strings.TrimSpace(usage); value == "" {
			flags.BoolP(name, letter, false, usage)
		} else {
			flags.StringP(name, letter, "", strings.Replace(usage, value, "`"+value+"`", 1))
		}
	}
	return flags
}

func visibleFlags(flags *pflag.FlagSet) (visible []*pflag.Flag) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			visible = append(visible, flag)
		}
	})
	return visible
}

// verbs finds the words that follow a command's name in its usage: "gojail audit show RUN".
func verbs(name, usage string) (found []string) {
	synopsis, _, _ := strings.Cut(usage, "Examples:")
	for line := range strings.Lines(synopsis) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "gojail" && words[1] == name {
			found = append(found, keywords(strings.Split(words[2], "|"))...)
		}
	}
	return found
}

// choices finds the list in a flag's usage: "KIND of isolation: namespaces (default) or gvisor".
func choices(usage string) []string {
	_, list, _ := strings.Cut(strings.ReplaceAll(usage, " (default)", ""), ": ")
	list, _, _ = strings.Cut(list, " (")
	if words := strings.Split(strings.ReplaceAll(list, " or ", ", "), ", "); len(words) > 1 {
		return keywords(words)
	}
	return nil
}

// keywords returns words if all are to be typed as they stand.
func keywords(words []string) []string {
	if slices.ContainsFunc(words, func(word string) bool { return word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz_") != "" }) {
		return nil
	}
	return words
}
