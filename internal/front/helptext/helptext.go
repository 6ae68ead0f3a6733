// Package helptext lays out --help, from a flag set that is named by its command's usage text.
package helptext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	width  = 100
	indent = 30 // of a flag's description
)

// Command is what a command's --help prints.
func Command(flags *pflag.FlagSet) string { return Usage(flags) + Flags(flags) }

// Usage is the synopsis and the examples.
func Usage(flags *pflag.FlagSet) string {
	synopsis, examples, _ := strings.Cut(flags.Name(), "\n\nExamples:")
	text := "Usage:\n  " + strings.ReplaceAll(strings.ReplaceAll(synopsis, "\n", "\n  "), "\n  \n", "\n\n") + "\n"
	if examples != "" {
		text += "\nExamples:" + examples + "\n"
	}
	return text
}

// Flags lists the groups, each after an empty line.
func Flags(flags *pflag.FlagSet) string {
	var text strings.Builder
	for _, group := range Groups(flags) {
		text.WriteString("\n" + group.Heading + ":\n")
		for _, flag := range group.Flags {
			text.WriteString(entry(flag))
		}
	}
	return text.String()
}

// Describe returns the form of a flag's value, which is "" for a switch, and what the flag does.
func Describe(flag *pflag.Flag) (value, description string) {
	value, _ = pflag.UnquoteUsage(flag)
	// A form that is there only to be quoted need not be read twice.
	description = strings.ReplaceAll(strings.Replace(flag.Usage, ": `"+value+"`", "", 1), "`", "")
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		description += " (default " + flag.DefValue + ")"
	}
	return value, description
}

func entry(flag *pflag.Flag) (text string) {
	short := ""
	if flag.Shorthand != "" {
		short = "-" + flag.Shorthand + ","
	}
	value, description := Describe(flag)
	line := strings.TrimRight(fmt.Sprintf("  %3s --%s %s", short, flag.Name, value), " ")
	if len(line)+2 > indent {
		text, line = line+"\n", ""
	}
	for word := range strings.FieldsSeq(description) {
		if len(line) > indent && len(line)+1+len(word) > width {
			text, line = text+line+"\n", ""
		}
		line = fmt.Sprintf("%-*s %s", indent-1, line, word)
	}
	return text + line + "\n"
}
