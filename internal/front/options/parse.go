package options

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/config"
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

// otherKeys are the flags that only some commands have, beside those of a pool.
var otherKeys = [...]string{
	"preload", "keep-warm", "lang", "json", "patch", "session", "block", "cases", "tests", "compare", "checker",
	"stop-on-failure", "resume", "listen", "token-file", "allow-origin", config.Languages,
}

// applyConfig sets the flags that the command line left alone. One file can serve all
// commands: a key that only another command has is skipped.
func (o *Jail) applyConfig() error {
	flags, path, others := o.flags, o.config, NewFlagSet("")
	addPoolOnly(others)
	keys := slices.Concat(names(flags), names(others), otherKeys[:])
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == "config" })
	settings, err := config.Load(path, keys)
	if err != nil {
		return err
	}
	for _, setting := range settings {
		if setting.Key == config.Languages {
			o.defineLanguage(&setting)
		}
		flag := flags.Lookup(setting.Key)
		if flag == nil || flag.Changed {
			continue
		}
		if err := applySetting(flags, flag, setting.Values); err != nil {
			return fmt.Errorf("%s:%d: %w", path, setting.Line, err)
		}
	}
	return nil
}

func applySetting(flags *pflag.FlagSet, flag *pflag.Flag, values []string) error {
	if _, isList := flag.Value.(pflag.SliceValue); !isList && len(values) != 1 {
		return fmt.Errorf("%s takes one value, not a list", flag.Name)
	}
	for _, value := range values {
		if flag.Name != "env" {
			value = strings.TrimSpace(value)
		}
		if flag.Value.Type() == "bool" {
			value = keyword(value)
		}
		if slices.Contains(limitNames[:], flag.Name) { // checked here, where the line is known
			if err := checkLimit(flag.Name, value); err != nil {
				return err
			}
		}
		if err := flags.Set(flag.Name, value); err != nil {
			return err
		}
	}
	return nil
}
