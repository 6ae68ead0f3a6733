package bench

import (
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Report is what `gojail bench --json` prints. A section that was not measured is absent.
type Report struct {
	Host        Host     `json:"host"`
	Command     []string `json:"command"`
	GapMS       float64  `json:"gap_ms"`
	Concurrency int      `json:"concurrency"`

	Startup    []Latency    `json:"startup,omitempty"`
	Phases     []Phase      `json:"phases,omitempty"`
	Throughput []Throughput `json:"throughput,omitempty"`
	Memory     []Memory     `json:"memory,omitempty"`
	Warm       []Warm       `json:"warm,omitempty"`
	KeptWarm   *KeptWarm    `json:"kept_warm,omitempty"`
	Sessions   []Comparison `json:"sessions,omitempty"`
	Judging    []Comparison `json:"judging,omitempty"`
	Scaling    []Scaling    `json:"scaling,omitempty"`
	Skipped    []Skipped    `json:"skipped,omitempty"`
}

// Host is the machine that was measured.
type Host struct {
	Processor string `json:"processor"`
	CPUs      int    `json:"cpus"`
	Kernel    string `json:"kernel"`
	Root      bool   `json:"root"`
}

// Latency is the time from starting a contender's process until it has been reaped.
type Latency struct {
	Name     string `json:"name"`
	Enforces string `json:"enforces"`
	Times
	GojailRatio float64 `json:"gojail_ratio"` // gojail's median over this one
}

// Times sum up the durations of several runs.
type Times struct {
	Runs      int       `json:"runs"`
	P50       float64   `json:"p50_ms"`
	P95       float64   `json:"p95_ms"`
	P99       float64   `json:"p99_ms"`
	Mean      float64   `json:"mean_ms"`
	SamplesMS []float64 `json:"samples_ms"` // in the order of the runs
}

// A Phase is the median time of one part of a run.
type Phase struct {
	Name string  `json:"name"`
	MS   float64 `json:"ms"`
}

// Throughput is a rate at the Report's Concurrency.
type Throughput struct {
	Name          string  `json:"name"`
	Runs          int     `json:"runs"`
	RunsPerSecond float64 `json:"runs_per_second"`
	// CPUMS is the whole machine's processor time for each run, and so has the kernel's own threads in it.
	CPUMS float64 `json:"cpu_ms"`
}

// Memory is what a sandbox's own processes hold together, without the program's.
type Memory struct {
	Name      string `json:"name"`
	Processes int    `json:"processes"`
	// PeakBytes adds up their peak resident sets, and so counts a shared page in each.
	PeakBytes int64 `json:"peak_bytes"`
	// ProportionalBytes is what they hold while the program runs, with shared pages split.
	ProportionalBytes int64 `json:"proportional_bytes"`
}

// Warm compares a pool's jobs, one at a time, with a process that has no jail.
type Warm struct {
	Name        string `json:"name"`
	Interpreter string `json:"interpreter,omitempty"`
	Bare        Times  `json:"bare"`
	Ready       Times  `json:"ready"`        // after a pause, in which the pool prepares a jail
	BackToBack  Times  `json:"back_to_back"` // with no pause

	ReadyRatio      float64 `json:"ready_ratio"`        // of the medians
	BackToBackRatio float64 `json:"back_to_back_ratio"` // of the means, since only some jobs wait for a jail
}

// KeptWarm compares whole processes that run `python -c`.
type KeptWarm struct {
	Interpreter string `json:"interpreter"`
	Bare        Times  `json:"bare"`
	Cold        Times  `json:"cold"`
	Warm        Times  `json:"warm"`

	ColdRatio float64 `json:"cold_ratio"` // of the medians, over Bare's
	WarmRatio float64 `json:"warm_ratio"`
}

// A Comparison is of two things that were timed in one race.
type Comparison struct {
	Name string `json:"name"`
	Times
	Against string  `json:"against"`
	Other   Times   `json:"other"`
	Ratio   float64 `json:"ratio"` // of the medians
}

func compare(one, other *entrant) Comparison {
	c := Comparison{Name: one.name, Times: summarize(one.times), Against: other.name, Other: summarize(other.times)}
	c.Ratio = ratio(c.P50, c.Other.P50)
	return c
}

// Scaling is the rate of whole batches of warm jobs that may use so many processors.
type Scaling struct {
	Processors    int     `json:"processors"`
	Jobs          int     `json:"jobs"`
	JobsPerSecond float64 `json:"jobs_per_second"`
	Gain          float64 `json:"gain"` // over one processor
}

// Skipped is something that could not be measured here.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

func summarize(durations []time.Duration) Times {
	times := Times{Runs: len(durations)}
	var total time.Duration
	for _, d := range durations {
		times.SamplesMS = append(times.SamplesMS, milliseconds(d))
		total += d
	}
	sorted := slices.Sorted(slices.Values(times.SamplesMS))
	times.P50, times.P95, times.P99 = percentile(sorted, 50), percentile(sorted, 95), percentile(sorted, 99)
	times.Mean = milliseconds(total / time.Duration(len(durations)))
	return times
}

// percentile is by nearest rank, so it is always a value that was measured.
func percentile(sorted []float64, percent int) float64 {
	return sorted[(len(sorted)*percent+99)/100-1]
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func ratio(a, b float64) float64 { return round(a / b) }

func round(x float64) float64 { return math.Round(x*1000) / 1000 }

func describeHost() Host {
	host := Host{Processor: runtime.GOARCH, CPUs: runtime.NumCPU(), Root: os.Geteuid() == 0}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		host.Kernel = unix.ByteSliceToString(name.Release[:])
	}
	processors, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(processors)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			host.Processor = strings.TrimSpace(value)
			break
		}
	}
	return host
}
