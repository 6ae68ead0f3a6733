package judge

import (
	"context"
	"fmt"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/run"
	"github.com/gojail/gojail/internal/text/units"
)

// compile gives the job its Products. It returns nil for one that needs none, and an error for what is not the code's fault.
func (j *Judge) compile(ctx context.Context, job *plan.Job) (*run.Result, error) {
	if job.Language == "" || len(job.Command) > 0 {
		return nil, nil
	}
	language, err := j.Supervisor.Planner.Languages.Lookup(job.Language)
	if err != nil || !language.IsCompiled() {
		return nil, fault.InSpec(err)
	}
	limits, err := j.Supervisor.Planner.LimitsOf(job)
	if err != nil {
		return nil, err
	}
	s, own := j.compiler(), plan.CompileJob(job, language, limits)
	uncached := j.useCache(ctx, &own, language)
	result, err := s.RunCold(ctx, own, nil)
	if err != nil {
		return nil, err
	}
	if uncached != nil {
		result.Warn("%s is compiled anew for each job: %v", language.Cache.What, uncached)
	}
	switch {
	case succeeded(&result) && result.IsTooLarge:
		room := s.Planner.ProductRoom
		result.ExitCode, result.Message = 1, "what the compiler has made does not fit in the "+units.FormatSize(room)+" of /tmp"
		result.Hint("raise that with --tmpfs /tmp:size=%s", units.FlagSize(2*room))
	case succeeded(&result):
		j.working.Store(language.Name, true)
		job.Products = result.Products
	case result.Status == run.StatusExited:
		err = j.checkToolchain(ctx, language, &result)
	}
	result.Products = nil
	return &result, err
}

// checkToolchain tells a compiler that rejects this code from one that would reject any.
func (j *Judge) checkToolchain(ctx context.Context, language *snippet.Language, failed *run.Result) error {
	const notFound = 127 // as a shell says of a part of it
	if failed.ExitCode == notFound {
		return fmt.Errorf("%w: a part of the toolchain for %s%s; %s", fault.ErrNotFound, language.Name, lastWords(failed), language.Install)
	}
	if _, works := j.working.Load(language.Name); works || language.Sample == "" {
		return nil
	}
	planner := j.compiler().Planner
	unrecorded := run.Supervisor{Planner: planner, Overseer: new(oversight.Overseer).For(planner)} // it has nothing of a job's
	sample := plan.CompileJob(&plan.Job{Code: language.Sample, Language: language.Name}, language, plan.Limits{})
	_ = j.useCache(ctx, &sample, language)
	result, err := unrecorded.RunCold(ctx, sample, nil)
	if succeeded(&result) {
		j.working.Store(language.Name, true)
	} else if err == nil && result.Status == run.StatusExited {
		return fmt.Errorf("the toolchain for %s cannot compile even an empty program; %s. It says: %.500s",
			language.Name, language.Install, result.Stderr.Text)
	}
	return err
}
