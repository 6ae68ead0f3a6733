package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// An entrant is one thing that a race times.
type entrant struct {
	name  string
	run   func(context.Context) (time.Duration, error)
	every int // if above 1, it takes a turn only in one round of so many
	burst int // if above 0, a turn is so many runs with no pause, after burstLead that do not count

	times []time.Duration
}

// burstLead runs use up what was prepared during the pause before a burst.
const burstLead = 4

// A race gives its entrants a turn each, in a new order in every round.
type race struct {
	rounds   int
	warmUps  int           // rounds that come first and do not count
	budget   time.Duration // if above 0, it ends the race early, though not before minRounds
	pause    time.Duration // before each turn
	progress func(done float64)
}

const minRounds = 3

// newRace has the rounds that were asked for, or else the usual ones within the budget.
func (s *session) newRace(step string, usualRounds int, budget time.Duration) race {
	r := race{rounds: usualRounds, warmUps: 3, budget: budget, pause: s.Gap,
		progress: func(done float64) { s.Progress(step, done) }}
	if s.Runs > 0 {
		r.rounds, r.budget = s.Runs, 0
	} else if s.Gap > 0 {
		r.rounds, r.budget = min(usualRounds, 30), 0
	}
	return r
}

func (r race) run(ctx context.Context, entrants ...*entrant) error {
	begun := time.Now()
	for round := -r.warmUps; round < r.rounds; round++ {
		done := float64(round+r.warmUps) / float64(r.rounds+r.warmUps)
		if r.budget > 0 {
			done = max(done, time.Since(begun).Seconds()/r.budget.Seconds())
		}
		if done >= 1 && round >= minRounds {
			break
		}
		r.progress(min(done, 1))
		for _, i := range rand.Perm(len(entrants)) {
			if e := entrants[i]; e.every <= 1 || round >= 0 && round%e.every == 0 {
				if err := r.turn(ctx, e, round >= 0); err != nil {
					return fmt.Errorf("%s failed after %d good runs: %w", e.name, len(e.times), err)
				}
			}
		}
	}
	return nil
}

func (r race) turn(ctx context.Context, e *entrant, counts bool) error {
	if counts {
		sleep(ctx, r.pause)
	}
	first := 0
	if e.burst > 0 {
		first = -burstLead
	}
	for i := first; i < max(e.burst, 1); i++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		took, err := e.run(ctx)
		if err != nil {
			return err
		}
		if counts && i >= 0 {
			e.times = append(e.times, took)
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
}

// timed is for work inside this process.
func timed(work func(context.Context) error) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		begun := time.Now()
		err := work(ctx)
		return time.Since(begun), err
	}
}
