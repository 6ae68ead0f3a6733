package options

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/text/suggest"
)

// NewFlagSet returns a set that keeps its flags in order, stops at the first word that is no
// flag, and prints nothing by itself. usage heads its help.
func NewFlagSet(usage string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(usage, pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	flags.Usage = func() {}
	return flags
}

// Parse parses args. Its error is pflag.ErrHelp, or says what to type instead.
func Parse(flags *pflag.FlagSet, args []string) error {
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), "=")
		if arg == "--" {
			break
		} else if strings.HasPrefix(arg, "-") && flags.Lookup(name) != nil { // it would be read as a row of short flags
			return fmt.Errorf("-%s needs two dashes: --%s", name, name)
		}
	}
	err := flags.Parse(args)
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	name := unknown.GetSpecifiedName()
	if instead := insteadOfDockerFlag(name); instead != "" && flags.Lookup("network") != nil {
		return fmt.Errorf("%w, which is Docker's: %s", err, instead)
	}
	return fmt.Errorf("%w%s; --help lists the flags", err, DidYouMean("--", name, names(flags)))
}

func names(flags *pflag.FlagSet) (all []string) {
	flags.VisitAll(func(flag *pflag.Flag) { all = append(all, flag.Name) })
	return all
}

// refuseEmptyValues catches `--policy "$UNSET"`, which must not mean "no policy".
func refuseEmptyValues(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		if isList && slices.Contains(list.GetSlice(), "") || !isList && flag.Value.String() == "" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// DidYouMean is the part of a message that suggests the known word nearest to word, if any is near.
func DidYouMean(prefix, word string, known []string) string {
	if closest := suggest.Closest(word, known); closest != "" {
		return " (did you mean " + prefix + closest + "?)"
	}
	return ""
}
