package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/doctor"
)

const doctorUsage = `gojail doctor [flags]

Runs small jails against each wall, times a start, and prints the remedy for
whatever this host lacks. Exits 0 if jails work, even with warnings, and 1 if not.`

type doctorOptions struct {
	cgroupParent string
	json         bool
}

func doctorFlags() *pflag.FlagSet { return new(doctorOptions).flags() }

func (o *doctorOptions) flags() *pflag.FlagSet {
	flags := newFlags(doctorUsage)
	flags.StringVar(&o.cgroupParent, "cgroup-parent", "", "try the jails under `CGROUP`")
	flags.BoolVar(&o.json, "json", false, "print the report as one line of JSON")
	return flags
}

func doctorCommand(args []string) int {
	var o doctorOptions
	flags := o.flags()
	if exitCode, ok := parse(flags, args); !ok {
		return exitCode
	}
	if flags.NArg() > 0 {
		return fail(errors.New("doctor takes no arguments"))
	}
	report := doctor.Examine(context.Background(), o.cgroupParent)
	var text strings.Builder
	if o.json {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(report); err != nil {
			return fail(err)
		}
	} else {
		text.WriteString(report.Text())
	}
	if exitCode := printText(text.String()); exitCode != 0 || report.OK {
		return exitCode
	}
	return 1
}
