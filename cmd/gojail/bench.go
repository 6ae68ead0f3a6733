//go:build !lean

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/bench"
	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/front/statusline"
	"github.com/gojail/gojail/internal/text/units"
)

const benchUsage = `gojail bench [flags] [-- COMMAND [ARG...]]

Times COMMAND (default /usr/bin/true) under gojail, under the other sandboxes that
are installed, and with NO JAIL AT ALL: give it only a command that you trust.
By default it takes about a minute, and leaves out the compilers. Your audit log is left alone.

Examples:
  gojail bench
  gojail bench --only startup --peers bubblewrap,nsjail --runs 1000
  gojail bench --only startup --gap 200ms -- python -c pass
  gojail bench --only warm --python .venv/bin/python --json`

type benchOptions struct {
	bench.Options
	gap  string
	json bool
}

func benchCommand() (*pflag.FlagSet, action) {
	var o benchOptions
	flags := options.NewFlagSet(benchUsage)
	flags.StringSliceVar(&o.Sections, "only", nil,
		"measure only this `SECTION`: "+strings.Join(bench.Sections(), ", "))
	flags.StringSliceVar(&o.Peers, "peers", nil,
		"compare only with this `PEER`: "+strings.Join(bench.Peers(), ", ")+" or none")
	flags.IntVarP(&o.Runs, "runs", "n", 0,
		"time `N` runs, and fewer of the slow peers (default: up to 300, as time allows)")
	flags.StringVar(&o.gap, "gap", "0", "wait `TIME` before each run, so that the machine goes idle")
	flags.IntVarP(&o.Concurrency, "concurrency", "j", 0,
		"measure throughput with `N` runs at a time (default: one for each processor)")
	flags.StringVar(&o.Image, "image", "", "also time the stored image `REF`")
	flags.StringVar(&o.Baseline, "baseline", "", "also time the build of gojail in `FILE`")
	flags.StringVar(&o.Python, "python", "", "the interpreter for warm jobs, by name or `PATH` (default python3)")
	flags.BoolVar(&o.json, "json", false, "print the report, with every sample, as JSON")
	return withParsed(flags, func([]string) int { return o.run(flags) })
}

func (o *benchOptions) run(flags *pflag.FlagSet) int {
	if err := o.read(flags); err != nil {
		return fail(err)
	}
	progress := statusline.Line{Terminal: os.Stderr}
	if isTerminal(2) {
		o.Progress = bench.ProgressBar(&progress)
	}
	ctx, stop := signal.NotifyContext(context.Background(), append(endingSignals(), syscall.SIGQUIT)...)
	report, err := bench.Run(ctx, o.Options)
	stop()
	progress.Clear()
	switch {
	case errors.Is(err, context.Canceled):
		fail(errors.New(strings.Replace(err.Error(), context.Canceled.Error(), "interrupted", 1)))
		return 128 + int(syscall.SIGINT)
	case err == nil && o.json:
		err = json.NewEncoder(os.Stdout).Encode(report)
	case err == nil:
		_, err = fmt.Print(report.Text())
	}
	if err != nil {
		return fail(err)
	}
	return 0
}

// read completes the options from the parsed flags.
func (o *benchOptions) read(flags *pflag.FlagSet) (err error) {
	o.Command = flags.Args()
	if len(o.Command) > 0 && flags.ArgsLenAtDash() != 0 {
		return fmt.Errorf("to time a command, put -- before it: gojail bench -- %.200s", strings.Join(o.Command, " "))
	}
	flags.Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); value == "" || value == "[]" || value == "0" && flag.Value.Type() == "int" {
			err = fmt.Errorf("--%s cannot be empty or 0: give it a value, or leave it out", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	o.Gap, err = units.ParseDuration(o.gap)
	if err != nil {
		return fmt.Errorf("--gap: %w", err)
	}
	o.Gojail, err = os.Executable()
	return err
}
