package bench

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gojail/gojail/internal/sandbox/phase"
	"github.com/gojail/gojail/jail"
)

func (s *session) measureStartup(ctx context.Context) error {
	field, err := s.contenders(ctx)
	if err != nil {
		return err
	}
	entrants := s.entrants(field)
	if err := s.newRace("start-up", 300, 7*time.Second).run(ctx, entrants...); err != nil {
		return err
	}
	ours := summarize(entrants[slices.IndexFunc(field, func(c contender) bool { return c.name == Gojail })].times)
	for i, c := range field {
		times := summarize(entrants[i].times)
		s.report.Startup = append(s.report.Startup, Latency{c.name, c.enforces, times, ratio(ours.P50, times.P50)})
	}
	return nil
}

// measurePhases splits the whole process's time: the phases are those of jail.Run inside this
// process, and a gojail that only prints its version stands for being a process at all.
func (s *session) measurePhases(ctx context.Context) error {
	ours, err := s.gojail(ctx, Gojail, s.Gojail, s.spec(s.Command))
	if err != nil {
		return err
	}
	var watch stopwatch
	whole := ours.entrant(s.Command)
	idle := contender{name: "gojail version", wrap: after(nil)}.entrant([]string{s.Gojail, "version"})
	library := &entrant{name: "jail.Run", run: timed(func(ctx context.Context) error {
		watch.last = time.Now()
		return succeeded(jail.Run(phase.Observe(ctx, watch.lap), s.spec(s.Command)))
	})}
	race := s.newRace("phases", 200, 2*time.Second)
	if err := race.run(ctx, whole, idle, library); err != nil {
		return err
	}
	phases := []Phase{{"start and end a gojail process", summarize(idle.times).P50}}
	for _, name := range watch.order {
		laps := watch.laps[name]
		phases = append(phases, Phase{name, summarize(laps[max(0, len(laps)-len(library.times)):]).P50})
	}
	rest := summarize(whole.times).P50
	for _, p := range phases {
		rest -= p.MS
	}
	s.report.Phases = append(phases, Phase{"the rest: cold pages, less what overlaps", round(rest)})
	return nil
}

// A stopwatch collects the durations of the phases of consecutive runs.
type stopwatch struct {
	mu    sync.Mutex
	last  time.Time
	order []string
	laps  map[string][]time.Duration
}

func (w *stopwatch) lap(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.laps == nil {
		w.laps = map[string][]time.Duration{}
	}
	if w.laps[name] == nil {
		w.order = append(w.order, name)
	}
	now := time.Now()
	w.laps[name], w.last = append(w.laps[name], now.Sub(w.last)), now
}

func (s *session) entrants(field []contender) (entrants []*entrant) {
	for _, c := range field {
		entrants = append(entrants, c.entrant(s.Command))
	}
	return entrants
}
