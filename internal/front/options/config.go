package options

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/config"
	"github.com/gojail/gojail/internal/front/fullbuild"
)

func (o *Jail) readConfig() error {
	if o.config == "" {
		return nil
	}
	// A pipe may turn out to need the full build, which could not read it again.
	if info, err := os.Stat(o.config); err == nil && !info.Mode().IsRegular() {
		if err := fullbuild.Require(); err != nil {
			return err
		}
	}
	return o.applyConfig()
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
