package plan

import (
	"bytes"
	"io"
	"time"

	"github.com/gojail/gojail/internal/oversight/egress"
	"github.com/gojail/gojail/internal/plan/snippet"
)

// These types have the fields of their namesakes in package jail, which documents them.
type (
	// A Spec is what a caller asks for.
	Spec struct {
		Job                                     // its own, and its share of every other
		Python, Dir, User, OutputDir            string
		Preload, Tools                          []string
		Preset                                  string
		Languages                               []snippet.Definition
		Stack                                   Ulimit
		Stdin                                   io.Reader
		Stdout, Stderr                          io.Writer
		Terminal, LeaveFiles, RequireCgroups    bool
		Volumes                                 []Volume
		Tmpfs                                   []Tmpfs
		Network                                 Network
		Ports                                   []Port
		Seccomp                                 Seccomp
		RootFS, Image, Isolation, Kernel, Accel string
		Audit, Policy, CgroupParent, Executable string
	}
	// A Job is one run under a Spec.
	Job struct {
		Command                 []string
		Code, Language, Session string
		Stdin                   []byte
		Env                     []string
		Files                   map[string][]byte
		Labels                  map[string]string
		Limits                  Limits
		Workdir, Fork           string
		Executables, Fetch      []string
		Diff, Background        bool
		Live                    [2]io.Writer `json:"-"` // get stdout and stderr as they come
		ID                      any
		Reply, Block            string
		Judging
		Part `json:"-"`

		// These are for a step that stands in for a run on its caller's streams.
		Input      io.Reader `json:"-"` // in place of Stdin
		IsAttached bool      // a stream that is Live is not captured, and a program's path may be the host's
	}
	// Judging is what a job is judged by.
	Judging struct {
		Cases          []Case
		Compare, Tests string
		Checker        *Checker
		StopOnFailure  bool
	}
	// A Case is an input and its answer.
	Case struct {
		Name            string
		Stdin, Expected []byte
	}
	// A Checker decides whether an output is right.
	Checker struct{ Code, Language string }
	// A Port is published on the host.
	Port struct {
		Jail, Host int
		HostIP     string
	}
	// Limits bound a job.
	Limits struct {
		Memory           int64
		Pids             int
		CPUs             float64
		CPUTime, Timeout time.Duration
		MaxOutput        int64
		CompileMemory    int64
		CompileTimeout   time.Duration
	}
	// A Ulimit bounds each process.
	Ulimit struct{ Soft, Hard int64 }
	// A Volume shows a host path.
	Volume struct{ Host, Jail, Mode string }
	// A Tmpfs is a directory in memory.
	Tmpfs struct {
		Path   string
		Size   int64
		NoExec bool
	}
	// Network opens a way out.
	Network struct {
		AllowHosts, AddHosts []string
		UpstreamProxy        string
		AllowECH             bool
		AllowURLs            []string
		Secrets              []egress.Secret
	}
	// Seccomp changes the filter.
	Seccomp struct {
		Allow       []string
		Profile     []byte
		TraceDenied bool
	}
)

// The modes of a Volume.
const (
	ReadOnly    = "ro"
	ReadWrite   = "rw"
	CopyOnWrite = "cow"
)

// NoTimeout in Limits.Timeout lets the program run for ever.
const NoTimeout time.Duration = -1

// OwnJob is the job that a Spec describes by itself.
func (s *Spec) OwnJob() Job {
	job := s.Job
	job.Env, job.Files, job.Labels, job.Limits = nil, nil, nil, Limits{} // which every job gets
	return job
}

// Reader returns a job's stdin, or nil.
func (j *Job) Reader() io.Reader {
	if j.Input == nil && j.Stdin != nil {
		return bytes.NewReader(j.Stdin)
	}
	return j.Input
}

// RunsNothing reports whether a session's job is only about its files.
func (j *Job) RunsNothing() bool {
	return len(j.Command) == 0 && j.Code == "" && j.Language == "" && !j.IsReply() &&
		(len(j.Files)+len(j.Executables)+len(j.Fetch) > 0 || j.Diff || j.Fork != "")
}
