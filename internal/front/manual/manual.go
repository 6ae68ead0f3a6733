// Package manual derives shell completion and the man page from gojail's commands and their
// flags, so that neither can drift from --help.
package manual

import (
	"strings"

	"github.com/spf13/pflag"
)

// A Command is one of gojail's verbs. In a list, the first is the one that needs no name.
type Command struct {
	Name, Summary string

	// Flags are named by the command's usage text.
	Flags *pflag.FlagSet

	// VerbFlags are those of each of its verbs that has its own.
	VerbFlags map[string]*pflag.FlagSet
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
	for _, word := range words {
		if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyz_") != "" {
			return nil
		}
	}
	return words
}
