// Package sandbox is the seam between package jail, which decides and reports, and the back
// ends, which confine. A back end takes a Plan and gives a Jail.
package sandbox

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// Hostname is every jail's name.
const Hostname = "gojail"

// OpenFiles bounds the descriptors of each process in a jail.
const OpenFiles = 4096

// OpenFilesHere is OpenFiles, or less where that is too near the caller's own hard limit. The
// rest is room in which other jails can pass descriptors, whatever this one keeps in flight.
func OpenFilesHere() int64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for an unknown resource
	return int64(min(OpenFiles, limit.Max-limit.Max/3))
}

// A Plan is a jail without its program. It is not changed once made.
type Plan struct {
	Root     rootfs.Layout
	UID, GID int // as seen inside
	Limits   Limits

	Filter  *seccomp.Filter
	Profile bool // the filter is the user's, and may deny anything
	Trace   bool // the filter hands its denials to the supervisor
	// HasOneUser says that the filter lets the program make no user namespace, in which other IDs would exist.
	HasOneUser bool
	// Nests says that the program is ours, and builds jails. They take the shares of the user's
	// quotas, and would have to divide this jail's among them.
	Nests bool
	// Aside is for a nested jail: where the outer one keeps each volume, by its target.
	Aside map[string]string
	// Pauses says that the program has no timeout, and that PauseAfter may be called.
	Pauses bool

	CgroupParent   string
	RequireCgroups bool

	ProxyPort int    // if not 0, the supervisor listens there on the jail's loopback
	Terminal  int    // how many of descriptors 0, 1 and 2 are the jail's own terminal
	Init      string // the binary to run as init
}

// Limits bound the program and its descendants together. A zero duration is no bound.
type Limits struct {
	Memory           int64
	Pids             int
	CPUs             float64
	CPUTime, Timeout time.Duration
}

// Streams are the descriptors that the program gets. The back end does not close them.
type Streams struct {
	Stdin, Stdout, Stderr int
	Channel               int // becomes ChannelFD; -1 for none
}

// Stalled is how long a jail that was built ahead may be silent before it is taken for stopped.
const Stalled = 500 * time.Millisecond

// ChannelFD is where an interpreter that serves the supervisor finds its socket.
const ChannelFD = 4

// A Program is what runs in a jail.
type Program struct {
	Paths     []string // the first that exists is executed
	Args, Env []string
	Dir       string
	Files     []File // in the order of their paths
	Limits    Limits // no wider than the plan's
}

// A File is written before the program starts.
type File struct {
	Path    string // absolute, beneath rootfs.Home
	Content []byte
}

// A Backend builds jails. It is safe for concurrent use.
type Backend interface {
	// Prepare starts to build a jail, which runs nothing until Launch.
	Prepare(ctx context.Context, plan *Plan, streams Streams) (Jail, error)
}

// A Jail holds one program. Signal, PauseAfter, Resume, Kill and Usage may be called during Wait.
type Jail interface {
	// Ready waits until only Launch is left to do. Calling it is optional.
	Ready(ctx context.Context) error
	// Launch starts the program. That it cannot be executed may show only in Wait.
	Launch(ctx context.Context, program *Program) error
	// Handles is valid from Launch to Close.
	Handles() *Handles
	// Wait enforces the limits, and returns once none of the program's processes is left.
	Wait() Outcome
	// Signal signals the program; SIGINT, as from a terminal, goes to its process group.
	Signal(syscall.Signal) error
	// PauseAfter has the jail itself stop all its processes after that time, unless it is called
	// again before. 0 is never. So a deadline holds even while the supervisor is stopped.
	PauseAfter(time.Duration)
	// Resume continues the jail's processes, whoever stopped them.
	Resume()
	// Kill makes Wait return with the given end, unless the program has ended already.
	Kill(End)
	Usage() Usage
	// Close ends whatever still runs and removes every trace of the jail.
	Close()
}

// Handles are the supervisor's ways into a jail, which outlive its processes.
type Handles struct {
	Scratch  []int    // a directory descriptor for each of Root.Scratch
	Listener *os.File // at ProxyPort; the caller closes it
	ProcNet  *os.File // with Listener, the directory that lists the jail's sockets; the caller closes it
	Terminal *os.File // the master side; the caller closes it
	Enforcement
}

// Enforcement names the mechanism behind each limit: cgroup2, cgroup1, fallback or none.
type Enforcement struct {
	Memory, Pids, CPU string
	Warning           string // says what is weaker than it should be, and why
}

// An End says what ended a program.
type End int32

// The ends.
const (
	Finished End = iota + 1 // by itself or by a signal: see Outcome.Status
	Timeout
	CPULimit
	OutOfMemory
	Canceled
	Failed // see Outcome.Err
)

// An Outcome is the kernel's account of a run.
type Outcome struct {
	End    End
	Status syscall.WaitStatus
	Err    error
	Wall   time.Duration
	Usage
}

// Usage is what a jail has consumed and run into so far.
type Usage struct {
	CPU            time.Duration
	PeakMemory     int64
	OutOfMemory    bool // the kernel has killed a process for it
	HitPidsLimit   bool
	DeniedSyscalls []string
}

// StepExecute is the Step of a program that was not found or could not be executed.
const StepExecute = "execute"

// ErrNoCgroups is the cause of a refusal under Plan.RequireCgroups.
var ErrNoCgroups = errors.New("--require-cgroups was given")

// ErrOutOfMemory means that the memory limit was passed before the program could start.
var ErrOutOfMemory = errors.New("out of memory")

// ErrLost means that the jail went away without a word. From Launch, it also means that the
// program did not run.
var ErrLost = errors.New("init ended unexpectedly")

// A StepError says which step of building a jail failed.
type StepError struct {
	Step   string // reads after "cannot"
	Object string
	Err    error
}

func (e *StepError) Error() string {
	if e.Object == "" {
		return "cannot " + e.Step + ": " + e.Err.Error()
	}
	return "cannot " + e.Step + " " + e.Object + ": " + e.Err.Error()
}

func (e *StepError) Unwrap() error { return e.Err }

// Steps whose failure says something about the host.
const (
	StepCreateUserNamespace = "create a user namespace"
	StepCreateNamespaces    = "create the namespaces"
	StepMapUser             = "map the jail's user"
	StepCreateCgroup        = "create the jail's cgroup"
	StepLoadFilter          = "load the seccomp filter"
)
