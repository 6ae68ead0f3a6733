//go:build !lean

package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/doctor"
	"github.com/gojail/gojail/internal/front/options"
)

const doctorUsage = `gojail doctor [flags]

Runs small jails against each wall, times a start, and prints the remedy for
whatever this host lacks. Exits 0 if jails work, even with warnings, and 1 if not.`

func doctorCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(doctorUsage)
	var o doctor.Options
	flags.StringVar(&o.CgroupParent, "cgroup-parent", "", "try the jails under `CGROUP`")
	flags.StringVar(&o.Kernel, "kernel", "", "try a microVM with the kernel in `FILE` (default the newest in /boot)")
	flags.StringVar(&o.Accel, "accel", "", "`HOW` that microVM runs: kvm (default) or tcg")
	asJSON := flags.Bool("json", false, "print the report as one line of JSON")
	return withParsed(flags, func([]string) int {
		if flags.NArg() > 0 {
			return fail(errors.New("doctor takes no arguments"))
		}
		return printFindings(doctor.Examine(context.Background(), o), *asJSON)
	})
}

func printFindings(report doctor.Report, asJSON bool) int {
	var err error
	if asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		_, err = os.Stdout.WriteString(report.Text())
	}
	switch {
	case err != nil:
		return fail(err)
	case !report.OK:
		return 1
	}
	return 0
}
