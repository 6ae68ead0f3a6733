package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/oversight/audit"
)

const auditUsage = `gojail audit [flags]              list past runs, oldest first
gojail audit show RUN [flags]     show one run, by the start of its id`

type auditOptions struct {
	path, since      string
	statuses, labels []string
	last             int
	json             bool
}

func auditCommand() (*pflag.FlagSet, action) {
	var o auditOptions
	flags := options.NewFlagSet(auditUsage)
	flags.SetInterspersed(true)
	flags.StringVar(&o.path, "audit", "", "read the log in `FILE` (default $XDG_STATE_HOME/gojail/audit.jsonl)")
	flags.StringSliceVar(&o.statuses, "status", nil,
		"only runs with this `STATUS`: "+strings.Join(audit.Statuses(), ", "))
	flags.StringArrayVar(&o.labels, "label", nil, "only runs with the label `KEY=VALUE`")
	flags.StringVar(&o.since, "since", "", "only runs since `WHEN`: an age (1h, 7d) or a date (2026-01-31)")
	flags.IntVarP(&o.last, "last", "n", 20, "only the latest `N` runs; 0 for all")
	flags.BoolVar(&o.json, "json", false, "print the records as JSON Lines")
	return withParsed(flags, func([]string) int { return o.run(flags) })
}

func (o *auditOptions) run(flags *pflag.FlagSet) int {
	report, err := o.print(flags.Args())
	if report.Skipped > 0 {
		fmt.Fprintf(os.Stderr, "gojail: lines skipped because they are damaged or from a newer gojail: %d\n",
			report.Skipped)
	}
	if err != nil {
		return fail(err)
	}
	if report.Runs == 0 {
		fmt.Fprintln(os.Stderr, "gojail: no runs found")
	} else if report.Runs == o.last && !flags.Changed("last") {
		fmt.Fprintf(os.Stderr, "gojail: these are the latest %d runs; -n 0 lists all\n", o.last)
	}
	return 0
}

func (o *auditOptions) print(words []string) (audit.Report, error) {
	query, err := audit.ParseQuery(o.statuses, o.labels, o.since, o.last)
	path := o.path
	if err == nil && path == "" {
		path, err = audit.DefaultPath()
	}
	switch {
	case err != nil:
		return audit.Report{}, err
	case len(words) == 0, len(words) == 1 && (words[0] == "list" || words[0] == "ls"):
		report, err := audit.List(os.Stdout, path, query, o.json)
		if o.path == "" && errors.Is(err, fs.ErrNotExist) { // Nothing has run yet.
			err = nil
		}
		return report, err
	case len(words) == 1 && words[0] != "show", len(words) == 2 && words[0] == "show":
		return audit.Show(os.Stdout, path, words[len(words)-1], o.json)
	}
	return audit.Report{}, errors.New("name one run: gojail audit show RUN")
}
