package main

import (
	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/jail"
)

const explainUsage = `gojail explain [flags] -- COMMAND [ARG...]

Prints the jail that the same flags would build, and runs nothing.

Examples:
  gojail explain -v .:/work -- python script.py
  gojail explain --oci -- ls / > config.json   # for runc, beside an empty rootfs/`

func explainCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(explainUsage)
	oci := flags.Bool("oci", false, "print the jail as the config.json of an OCI bundle")
	flags.Bool("json", false, "") // so that any run's flags can be explained
	described := options.AddJail(flags)
	described.AddSingle()
	for _, name := range [...]string{"json", "keep-warm", "preload", "patch", "session", "close", "session-idle"} {
		flags.Lookup(name).Hidden = true
	}
	return withParsed(flags, func(args []string) int {
		spec, err := described.Spec()
		if err == nil {
			spec.Command, err = commandAfterDashes(flags, args)
		}
		if err != nil {
			return fail(err)
		}
		explain := jail.Explain
		if *oci {
			explain = jail.ExplainOCI
		}
		text, err := explain(spec)
		if err != nil {
			return report(jail.ResultOf(err), false)
		}
		return printText(text)
	})
}
