package plan

import (
	"bytes"
	"io"
	"time"
)

// These types have the fields of their namesakes in package jail, which documents them.
type (
	// A Spec is what a caller asks for.
	Spec struct {
		Job                                     // its own, and its share of every other
		Python, Dir, User, OutputDir            string
		Preload, Tools                          []string
		Preset                                  string
		Stack                                   Ulimit
		Stdin                                   io.Reader
		Stdout, Stderr                          io.Writer
		Terminal, LeaveFiles, RequireCgroups    bool
		Volumes                                 []Volume
		Tmpfs                                   []Tmpfs
		Network                                 Network
		Ports                                   []Port
		Seccomp                                 Seccomp
		RootFS, Image, Isolation                string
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

		// These are for a step that stands in for a run on its caller's streams.
		Input      io.Reader `json:"-"` // in place of Stdin
		IsAttached bool      // a stream that is Live is not captured, and a program's path may be the host's
	}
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
	return Job{Command: s.Command, Code: s.Code, Language: s.Language, Fetch: s.Fetch, Diff: s.Diff}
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
	return len(j.Command) == 0 && j.Code == "" && j.Language == "" &&
		(len(j.Files)+len(j.Executables)+len(j.Fetch) > 0 || j.Diff || j.Fork != "")
}
