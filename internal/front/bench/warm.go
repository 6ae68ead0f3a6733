package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/gojail/gojail/jail"
)

const (
	plainCode  = "print(1 + 2)"
	pandasCode = "import pandas; print(pandas.Series([1, 2]).sum())"
	answer     = "3\n"

	// settle lets a pool prepare its next jail, and keeps that work out of the bare run's time.
	settle = 20 * time.Millisecond
)

// A warmCase is one job for a pool, and the command that does the same with no jail.
type warmCase struct {
	name      string
	spec      jail.Spec
	job       jail.Job
	bare      []string
	bareEvery int
}

func (s *session) measureWarm(ctx context.Context) error {
	command := []string{systemProgram("true")}
	cases := []warmCase{{name: command[0], spec: s.spec(nil), job: jail.Job{Command: command}, bare: command}}
	python, err := s.python("warm Python")
	if err != nil {
		return err
	}
	if python != "" {
		cases = append(cases, s.pythonCase(plainCode, python, plainCode))
		if withPandas, err := s.pandasCase(ctx, python); err == nil {
			cases = append(cases, withPandas)
		} else {
			s.skip("warm pandas", fmt.Errorf("%w; name a Python that has it with --python", err))
		}
	}
	for _, c := range cases {
		if err := s.raceWarm(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if c.job.Code == plainCode && chosen(s.Sections, "throughput") {
			if err := s.measurePoolThroughput(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) pythonCase(name, python, code string) warmCase {
	spec := s.spec(nil)
	spec.Python = python
	return warmCase{name: name, spec: spec, job: jail.Job{Code: code}, bare: []string{python, "-c", code}}
}

// pandasCase falls back on the system's Python, unless the user named one.
func (s *session) pandasCase(ctx context.Context, python string) (c warmCase, err error) {
	s.Progress("looking for pandas", 0)
	candidates := []string{python}
	if system := systemProgram("python3"); s.Python == "" && python != system {
		candidates = append(candidates, present(system)...)
	}
	for _, python := range candidates {
		c = s.pythonCase("pandas, preloaded", python, pandasCode)
		cold := c.spec
		cold.Code = "import importlib.util, sys; importlib.util.find_spec('pandas') or sys.exit(sys.executable + ' has no pandas')"
		err = succeeded(jail.Run(ctx, cold))
		if err == nil {
			break
		}
	}
	c.spec.Preload, c.bareEvery = []string{"pandas"}, slow
	return c, err
}

// inPool checks each job's answer.
func (c warmCase) inPool(name string, pool *jail.Pool) *entrant {
	return &entrant{name: name, run: timed(func(ctx context.Context) error {
		result, err := pool.Run(ctx, c.job)
		if c.job.Code == "" {
			return succeeded(result, err)
		}
		return answered(result, err)
	})}
}

// answered is succeeded for code, which must also have printed the answer.
func answered(result jail.Result, err error) error {
	err = succeeded(result, err)
	if err == nil && result.Stdout != answer {
		err = fmt.Errorf("it printed %.40q, not %q", result.Stdout, answer)
	}
	return err
}

func (s *session) raceWarm(ctx context.Context, c warmCase) error {
	pool, err := jail.NewPool(ctx, c.spec, jail.PoolOptions{Jobs: 1})
	if err != nil {
		return err
	}
	defer pool.Close()
	// Python imports from its working directory, so the bare one gets ours.
	bare := &entrant{name: "the bare command", every: c.bareEvery, run: process{argv: c.bare, dir: s.dir}.run}
	ready, backToBack := c.inPool("the pool", pool), c.inPool("the pool", pool)
	backToBack.every, backToBack.burst = 20, 20
	race := s.newRace("warm: "+c.name, 100, 3*time.Second)
	race.pause = max(race.pause, settle)
	if err := race.run(ctx, bare, ready, backToBack); err != nil {
		return err
	}
	w := Warm{Name: c.name, Interpreter: c.spec.Python, Bare: summarize(bare.times), Ready: summarize(ready.times),
		BackToBack: summarize(backToBack.times)}
	w.ReadyRatio, w.BackToBackRatio = ratio(w.Ready.P50, w.Bare.P50), ratio(w.BackToBack.Mean, w.Bare.Mean)
	s.report.Warm = append(s.report.Warm, w)
	return nil
}

func (s *session) measurePoolThroughput(ctx context.Context, c warmCase) error {
	pool, err := jail.NewPool(ctx, c.spec, jail.PoolOptions{Jobs: s.Concurrency})
	if err != nil {
		return err
	}
	defer pool.Close()
	jobs := c.inPool("a pool, with "+c.name, pool)
	if err := runMany(ctx, jobs, burstLead*s.Concurrency, s.Concurrency); err != nil {
		return err
	}
	return s.raceConcurrently(ctx, "warm: throughput", time.Second, jobs)
}
