package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gojail/gojail/jail"
)

// jobsInARow use up the boxes that were built ahead, so that building them counts.
const jobsInARow = 40

func (s *session) measureJudging(ctx context.Context) error {
	python, err := s.python("judging")
	if python == "" {
		return err
	}
	spec := s.spec(nil)
	spec.Python = python
	// One each, since a pool that has had tests keeps more boxes.
	inPool := func(name string, jobs int, job jail.Job) *entrant {
		pool, failure := jail.NewPool(ctx, spec, jail.PoolOptions{Jobs: 1})
		if err = cmp.Or(err, failure); failure == nil {
			s.undo = append(s.undo, func() error { pool.Close(); return nil })
		}
		return &entrant{name: name, run: func(ctx context.Context) (time.Duration, error) {
			begun := time.Now()
			for range jobs {
				if err := answered(pool.Run(ctx, job)); err != nil {
					return 0, err
				}
			}
			return time.Since(begun) / jobsInARow, nil
		}}
	}
	plain := inPool("a plain pool job", jobsInARow, jail.Job{Code: plainCode})
	cases := inPool("a case", 1, jail.Job{Code: plainCode, Cases: slices.Repeat([]jail.Case{{Expected: []byte(answer)}}, jobsInARow)})
	tests := inPool("a job with tests", jobsInARow,
		jail.Job{Code: "def add(a, b): return a + b", Tests: "assert add(2, 2) == 4\nprint(add(1, 2))"})
	race := s.newRace("judging", 10, 3*time.Second)
	race.warmUps, race.pause = 1, max(race.pause, settle)
	if s.Runs > 0 {
		race.rounds = (s.Runs + jobsInARow - 1) / jobsInARow
	}
	if err == nil {
		err = race.run(ctx, plain, cases, tests)
	}
	if err != nil {
		return fmt.Errorf("judging: %w", err)
	}
	s.report.Judging = append(s.report.Judging, compare(cases, plain), compare(tests, plain))
	return s.measureServing(ctx, python)
}
