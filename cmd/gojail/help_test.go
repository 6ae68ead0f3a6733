//go:build !lean

package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/helptext"
)

func allFlagSets() map[string]*pflag.FlagSet {
	all := map[string]*pflag.FlagSet{}
	for _, c := range documentedCommands() {
		all[c.Name] = c.Flags
		for verb, flags := range c.VerbFlags {
			all[c.Name+" "+verb] = flags
		}
	}
	return all
}

func TestEveryFlagIsInAGroup(t *testing.T) {
	for name, flags := range allFlagSets() {
		headings := map[*pflag.Flag]string{}
		for _, group := range helptext.Groups(flags) {
			for _, flag := range group.Flags {
				headings[flag] = group.Heading
			}
		}
		flags.VisitAll(func(flag *pflag.Flag) {
			if heading := headings[flag]; !flag.Hidden && (heading == "" || heading == helptext.Ungrouped) {
				t.Errorf("gojail %s --%s is in no group: add it to internal/front/helptext/groups.go", name, flag.Name)
			}
		})
	}
}

func TestHelpFitsIn100Columns(t *testing.T) {
	text := overview()
	for _, flags := range allFlagSets() {
		text += helptext.Command(flags)
	}
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) > 100 {
			t.Errorf("%d columns: %s", len(line), line)
		}
	}
}
