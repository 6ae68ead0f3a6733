package bench

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A turn keeps every worker busy for long enough that its ragged end hardly shows.
const runsPerWorker = 10

func (s *session) measureThroughput(ctx context.Context) error {
	field, err := s.contenders(ctx)
	if err != nil {
		return err
	}
	entrants := s.entrants(field)
	return s.raceConcurrently(ctx, "throughput", 3*time.Second, entrants...)
}

// raceConcurrently reports each entrant's rate with Concurrency runs at a time.
func (s *session) raceConcurrently(ctx context.Context, step string, budget time.Duration, singles ...*entrant) error {
	race := s.newRace(step, 20, budget)
	race.warmUps, race.pause = 0, 0
	if perTurn := runsPerWorker * s.Concurrency; s.Runs > 0 {
		race.rounds = (s.Runs + perTurn - 1) / perTurn
	}
	var crowds []*entrant
	var sizes []int
	busy := make([]time.Duration, len(singles))
	for i, single := range singles {
		size := s.Concurrency * max(1, runsPerWorker/max(1, single.every))
		sizes = append(sizes, size)
		crowds = append(crowds,
			&entrant{name: single.name, every: single.every / runsPerWorker, run: timed(func(ctx context.Context) error {
				before := busyTime()
				defer func() { busy[i] += busyTime() - before }()
				return runMany(ctx, single, size, s.Concurrency)
			})})
	}
	if err := race.run(ctx, crowds...); err != nil {
		return err
	}
	for i, crowd := range crowds {
		turns := summarize(crowd.times)
		runs := sizes[i] * turns.Runs
		s.report.Throughput = append(s.report.Throughput, Throughput{
			crowd.name, runs, ratio(float64(sizes[i])*1000, turns.Mean), milliseconds(max(busy[i], 0) / time.Duration(runs)),
		})
	}
	return nil
}

// busyTime grows by the time for which processors work. The kernel measures idle time, and only samples the rest.
func busyTime() (busy time.Duration) {
	const tick = 10 * time.Millisecond
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	table, _ := os.ReadFile("/proc/stat")
	for line := range strings.Lines(string(table)) {
		var number, other, idle, waiting, stolen time.Duration
		_, err := fmt.Sscanf(line, "cpu%d %d %d %d %d %d %d %d %d",
			&number, &other, &other, &other, &idle, &waiting, &other, &other, &stolen)
		if err == nil && !strings.HasPrefix(line, "cpu ") {
			busy += time.Duration(now.Nano()) - (idle+waiting+stolen)*tick
		}
	}
	return busy
}

func runMany(ctx context.Context, e *entrant, runs, workers int) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var begun atomic.Int64
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for ctx.Err() == nil && begun.Add(1) <= int64(runs) {
				if _, err := e.run(ctx); err != nil {
					fail(err)
				}
			}
		})
	}
	group.Wait()
	return context.Cause(ctx)
}
