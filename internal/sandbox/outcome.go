package sandbox

import (
	"errors"
	"strings"
	"syscall"
	"time"
)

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

// An Outcome is the kernel's account of a process.
type Outcome struct {
	End    End
	Status syscall.WaitStatus
	Err    error
	Wall   time.Duration
	// CPUWait is how much of that it waited for a processor that others had.
	CPUWait time.Duration
	Usage
}

// Usage is what a process has consumed and run into so far.
type Usage struct {
	CPU          time.Duration
	PeakMemory   int64
	OutOfMemory  bool // the kernel has killed a process for it
	HitPidsLimit bool
	Attempts
	DeniedSyscalls []string
	EnforcedBy     Enforcement
}

// Attempts counts the connections that got nowhere.
type Attempts struct {
	Unrouted int64 // to other hosts, or to a name server
	Refused  int64 // to a port of the box's own
}

// Enforcement names the mechanism behind each limit: cgroup2, cgroup1, fallback or none.
type Enforcement struct {
	Memory, Pids, CPU string
	Warning           string // says what is weaker than it should be, and why
}

var (
	// ErrNoCgroups is the cause of a refusal under Plan.RequireCgroups.
	ErrNoCgroups = errors.New("--require-cgroups was given")
	// ErrOutOfMemory means that the memory limit was passed before the program could start.
	ErrOutOfMemory = errors.New("out of memory")
	// ErrLost means that the box went away without a word. From Start, it also means that the program did not run.
	ErrLost = errors.New("init ended unexpectedly")
	// ErrFull refuses a process in the background of a box that has as many as its limit allows.
	ErrFull = errors.New("the session has as many processes as --pids-limit allows")
	// ErrOneProcess refuses a second Start.
	ErrOneProcess = errors.New("this box takes only one process")
)

// A StepError says which step of building a box failed.
type StepError struct {
	Step   string // reads after "cannot"
	Object string
	Err    error
}

func (e *StepError) Error() string {
	return "cannot " + strings.TrimSpace(e.Step+" "+e.Object) + ": " + e.Err.Error()
}

func (e *StepError) Unwrap() error { return e.Err }

// Steps whose failure says something about the program or the host.
const (
	StepExecute             = "execute"
	StepEnterDirectory      = "enter the working directory"
	StepWrite               = "write"
	StepCreateUserNamespace = "create a user namespace"
	StepCreateNamespaces    = "create the namespaces"
	StepMapUser             = "map the jail's user"
	StepCreateCgroup        = "create the jail's cgroup"
	StepBoot                = "boot the microVM"
	StepLoadFilter          = "load the seccomp filter"
)
