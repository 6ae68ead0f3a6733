package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
)

// counter takes 1 ns on its first run, 2 ns on its second, and so on.
func counter(name string, order *string) *entrant {
	var runs time.Duration
	return &entrant{name: name, run: func(context.Context) (time.Duration, error) {
		runs++
		*order += name
		return runs, nil
	}}
}

func quiet(r race) race {
	r.progress = func(float64) {}
	return r
}

func TestEachRoundHasEveryEntrantInANewOrder(t *testing.T) {
	var order string
	testenv.Check(t, quiet(race{rounds: 100}).run(t.Context(), counter("a", &order), counter("b", &order)))
	seen := map[string]int{}
	for round := range slices.Chunk([]byte(order), 2) {
		seen[string(round)]++
	}
	if seen["ab"] == 0 || seen["ba"] == 0 || seen["ab"]+seen["ba"] != 100 {
		t.Errorf("the rounds were %v", seen)
	}
}

func TestWhichRunsCount(t *testing.T) {
	var order string
	quick, rare, bursty := counter("q", &order), counter("r", &order), counter("b", &order)
	rare.every, bursty.every, bursty.burst = 2, 3, 2
	testenv.Check(t, quiet(race{rounds: 3, warmUps: 2}).run(t.Context(), quick, rare, bursty))
	for e, want := range map[*entrant][]time.Duration{quick: {3, 4, 5}, rare: {1, 2}, bursty: {burstLead + 1, burstLead + 2}} {
		if !slices.Equal(e.times, want) {
			t.Errorf("%s: runs %v count, want %v", e.name, e.times, want)
		}
	}
}

func TestABudgetEndsARaceButLeavesSamples(t *testing.T) {
	e := counter("a", new(string))
	testenv.Check(t, quiet(race{rounds: MaxRuns, budget: 1, pause: time.Microsecond}).run(t.Context(), e))
	if len(e.times) != minRounds {
		t.Errorf("%d samples, want %d", len(e.times), minRounds)
	}
}

func TestAFailedRunIsAnErrorAndNoSample(t *testing.T) {
	marker := t.TempDir() + "/ran"
	e := &entrant{name: "once", run: process{argv: []string{"/bin/sh", "-c", `[ ! -e "$0" ] || { echo again >&2; exit 3; }; : >"$0"`, marker}}.run}
	err := quiet(race{rounds: 5}).run(t.Context(), e)
	if err == nil || !strings.Contains(err.Error(), "once failed after 1 good runs: exit status 3: again") || len(e.times) != 1 {
		t.Errorf("error %v, %d samples", err, len(e.times))
	}
	if err := runMany(t.Context(), e, 10, 3); err == nil || errors.Is(err, context.Canceled) {
		t.Errorf("at a concurrency of 3: error %v", err)
	}
}

func TestACtrlCThatReachesTheRunFirstIsNoFailure(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := process{argv: []string{"/bin/sleep", "9"}, started: func(pid int) {
		testenv.Check(t, syscall.Kill(pid, syscall.SIGKILL))
		time.AfterFunc(20*time.Millisecond, interrupt)
	}}.run(ctx)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("error %v", err)
	}
}

func TestAProcessIsHeldToItsProcessors(t *testing.T) {
	var allowed unix.CPUSet
	testenv.Check(t, unix.SchedGetaffinity(0, &allowed))
	for count, processors := range map[int]*unix.CPUSet{1: firstProcessors(allowed, 1), allowed.Count(): nil} {
		script := fmt.Sprint(`test "$(env -i nproc)" = `, count)
		if _, err := (process{argv: []string{"/bin/sh", "-c", script}, processors: processors}).run(t.Context()); err != nil {
			t.Errorf("on %d: %v", count, err)
		}
	}
}

func TestSummary(t *testing.T) {
	var durations []time.Duration
	for ms := 200; ms > 0; ms-- {
		durations = append(durations, time.Duration(ms)*time.Millisecond)
	}
	if s := summarize(durations); s.P50 != 100 || s.P95 != 190 || s.P99 != 198 || s.Mean != 100.5 || s.Runs != 200 || s.SamplesMS[0] != 200 {
		t.Errorf("of 200 to 1: %+v", s)
	}
	if s := summarize(durations[:1]); s.P50 != 200 || s.P99 != 200 {
		t.Errorf("of one: %+v", s)
	}
}
