package options

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

var limitNames = [...]string{"memory", "pids-limit", "cpus", "cpu-time", "timeout", "max-output", "compile-memory", "compile-timeout"}

// SetLimit reads one limit, named as its flag is. The error starts with the name.
func SetLimit(limits *jail.Limits, name, text string) (err error) {
	const longest = 64
	if len(name) > longest || len(text) > longest {
		return fmt.Errorf("%.20s: %.20q... is too long to be a limit", name, text)
	}
	positive := true // to a Spec, 0 would mean the default
	switch name {
	case "memory":
		limits.Memory, err = units.ParseSize(text)
		positive = limits.Memory > 0
	case "max-output":
		limits.MaxOutput, err = units.ParseSize(text)
		positive = limits.MaxOutput > 0
	case "compile-memory":
		limits.CompileMemory, err = units.ParseSize(text)
		positive = limits.CompileMemory > 0
	case "pids-limit":
		if limits.Pids, err = strconv.Atoi(strings.TrimSpace(text)); err != nil {
			err = fmt.Errorf("%q is not a whole number, such as 64", text)
		}
		positive = limits.Pids > 0
	case "cpus":
		limits.CPUs, err = strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil || math.IsNaN(limits.CPUs) {
			err = fmt.Errorf("%q is not a number, such as 2 or 0.5", text)
		}
		positive = limits.CPUs > 0
	case "cpu-time":
		limits.CPUTime, err = units.ParseDuration(text)
	case "timeout":
		limits.Timeout, err = parseTimeout(text)
	case "compile-timeout":
		limits.CompileTimeout, err = parseTimeout(text)
	default:
		return fmt.Errorf("%q is no limit%s; the limits are %s",
			name, DidYouMean("", name, limitNames[:]), strings.Join(limitNames[:], ", "))
	}
	if err == nil && !positive {
		err = errors.New("it must be above 0: this limit cannot be turned off")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := units.ParseDuration(text)
	return cmp.Or(timeout, jail.NoTimeout), err
}

// parseUlimit reads Docker's form, whose numbers are bytes.
func parseUlimit(text string) (limit jail.Ulimit, _ error) {
	name, values, found := strings.Cut(keyword(text), "=")
	if !found || strings.TrimSpace(name) != "stack" {
		return limit, errors.New("only the stack can be set, as in stack=64m; " +
			"--pids-limit, --cpu-time and --memory stand for nproc, cpu and as")
	}
	parse := func(value string) (int64, error) {
		if value = strings.TrimSpace(value); value == "-1" || value == "unlimited" {
			return -1, nil
		}
		size, err := units.ParseSize(value)
		if err == nil && size == 0 {
			err = errors.New("it must be above 0; -1 is no limit")
		}
		return size, err
	}
	soft, hard, hasHard := strings.Cut(values, ":")
	var err error
	if limit.Soft, err = parse(soft); err == nil && hasHard {
		limit.Hard, err = parse(hard)
	}
	return limit, err
}

func checkLimit(name, text string) error { return SetLimit(&jail.Limits{}, name, text) }

func (o *Jail) readLimits(spec *jail.Spec) error {
	for i, text := range [...]string{o.memory, o.pids, o.cpus, o.cpuTime, o.timeout, o.maxOutput, o.compileMemory, o.compileTimeout} {
		if text == "" {
			continue
		}
		if err := SetLimit(&spec.Limits, limitNames[i], text); err != nil {
			return fmt.Errorf("--%w", err)
		}
	}
	for _, text := range o.ulimits {
		var err error
		if spec.Stack, err = parseUlimit(text); err != nil {
			return fmt.Errorf("--ulimit %.60s: %w", text, err)
		}
	}
	return nil
}
