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

type explainOptions struct {
	jail *options.Jail
	oci  bool
}

func explainFlags() *pflag.FlagSet { return new(explainOptions).flags() }

func (o *explainOptions) flags() *pflag.FlagSet {
	flags := newFlags(explainUsage)
	flags.BoolVar(&o.oci, "oci", false, "print the jail as the config.json of an OCI bundle")
	flags.Bool("json", false, "") // so that any run's flags can be explained
	flags.Lookup("json").Hidden = true
	o.jail = options.AddJail(flags)
	return flags
}

func explainCommand(args []string) int {
	var o explainOptions
	flags := o.flags()
	if exitCode, ok := parse(flags, args); !ok {
		return exitCode
	}
	spec, err := o.jail.Spec()
	if err == nil {
		spec.Command, err = commandAfterDashes(flags, args)
	}
	if err != nil {
		return fail(err)
	}
	explain := jail.Explain
	if o.oci {
		explain = jail.ExplainOCI
	}
	text, err := explain(spec)
	if err != nil {
		return report(jail.ResultOf(err), false)
	}
	return printText(text)
}
