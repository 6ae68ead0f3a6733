package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/jail"
)

// jobsPerBatch makes the template's start a few percent of a batch.
const jobsPerBatch = 200

// measureScaling times whole batches of warm jobs, held to one processor and to two.
func (s *session) measureScaling(ctx context.Context) error {
	const name = "scaling"
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
		s.skip(name, cmp.Or(err, fmt.Errorf("it needs two processors, and has %d", allowed.Count())))
		return nil
	}
	python, err := s.python(name)
	if python == "" {
		return err
	}
	jobs := min(cmp.Or(s.Runs, jobsPerBatch), jobsPerBatch)
	var batches []*entrant
	for _, count := range [...]int{1, 2} {
		batches = append(batches,
			&entrant{name: "a batch on " + strconv.Itoa(count), run: func(ctx context.Context) (time.Duration, error) {
				return s.runBatch(ctx, python, jobs, firstProcessors(allowed, count))
			}})
	}
	race := s.newRace(name, minRounds, 0)
	race.warmUps, race.pause = 0, 0
	if s.Runs > 0 {
		race.rounds = (s.Runs + jobs - 1) / jobs
	}
	if err := race.run(ctx, batches...); err != nil {
		return err
	}
	one := summarize(batches[0].times)
	for i, batch := range batches {
		times := summarize(batch.times)
		s.report.Scaling = append(s.report.Scaling,
			Scaling{i + 1, jobs * times.Runs, ratio(float64(jobs)*1000, times.Mean), ratio(one.Mean, times.Mean)})
	}
	return nil
}

func firstProcessors(allowed unix.CPUSet, count int) *unix.CPUSet {
	var chosen unix.CPUSet
	for cpu := 0; chosen.Count() < count; cpu++ {
		if allowed.IsSet(cpu) {
			chosen.Set(cpu)
		}
	}
	return &chosen
}

// runBatch checks every job's answer, once the clock has stopped.
func (s *session) runBatch(ctx context.Context, python string, jobs int, processors *unix.CPUSet) (time.Duration, error) {
	requests := filepath.Join(s.dir, "requests")
	if err := os.WriteFile(requests, []byte(strings.Repeat(plainRequest, jobs)), 0o600); err != nil {
		return 0, err
	}
	stdin, err := os.Open(requests)
	if err != nil {
		return 0, err
	}
	defer stdin.Close()
	stdout, err := os.Create(filepath.Join(s.dir, "results"))
	if err != nil {
		return 0, err
	}
	defer stdout.Close()
	argv := []string{s.Gojail, "batch", "--audit", s.spec(nil).Audit, "--python", python}
	took, err := process{argv: argv, stdin: stdin, stdout: stdout, processors: processors}.run(ctx)
	results := json.NewDecoder(io.NewSectionReader(stdout, 0, 1<<30))
	for i := 0; i < jobs && err == nil; i++ {
		var result jail.Result
		err = results.Decode(&result)
		err = answered(result, err)
	}
	return took, err
}
