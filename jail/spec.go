package jail

import (
	"io"
	"time"

	"github.com/gojail/gojail/internal/plan"
)

// A Spec says what to run and what it may do. Every zero field means the safe default, so
// a Spec needs only a Command or Code.
type Spec struct {
	// Command is a program and its arguments. The program is what the name means in the
	// caller's shell; an installation outside the system directories, such as pyenv's or a
	// venv, is exposed read-only, and nothing else is.
	Command []string

	// Code is a program's source, instead of a Command. It is saved in /tmp, compiled in a jail of its own
	// if need be, and run. Language is python (the default), javascript, bash, sql, c, cpp, go, java, rust,
	// typescript, or one of Languages.
	Code      string
	Language  string
	Languages []Language

	// Reply is a model's, instead of Code: see ExtractCode. Block says which of its blocks
	// are the program: "all" (the default), "first" or "last".
	Reply, Block string

	// Cases judge the program. Each has a fresh jail and the whole of the Limits. Compare is "tokens"
	// (the default), "exact" or "float:TOLERANCE", unless there is a Checker.
	Cases         []Case
	Compare       string
	Checker       *Checker
	StopOnFailure bool

	// Tests judge Python code instead. They are Python too, and run in a second jail, where they see
	// the code's top-level names. docs/judging.md says what can cross between the two.
	Tests string

	// Python is the interpreter for Python code: a name or a path; python3 by default.
	Python string

	// Tools are further programs that the Command may start. Each is what its name or path means
	// in the caller's shell, is exposed as the Command is, and is on the jail's PATH.
	Tools []string

	// Preset is "build" for what a build needs: the caller's usual toolchains as Tools, the Python of
	// a venv in a volume, a project's downloaded dependencies, and wider defaults for the Limits and /tmp.
	Preset string

	// Preload names modules that a Pool's or Session's Python imports ahead of time.
	Preload []string

	// Files are written beneath /tmp before the program starts, by their relative names.
	Files map[string][]byte

	// Fetch names regular files to return in Result.Files once the program has ended: up to 64 MiB, from a tmpfs or a
	// volume. A relative path is taken from the working directory. One that cannot be had is named in a warning.
	Fetch []string

	// Diff asks for Result.Patches.
	Diff bool

	// Env adds NAME=VALUE pairs to the jail's own few. Nothing of the caller's is inherited.
	Env []string

	// Dir is the working directory in the jail; /tmp by default.
	Dir string

	// User is the UID or UID:GID that the program sees; 65534:65534 by default. It grants nothing.
	User string

	// Stdin is read ahead; nil is empty. A *bytes.Reader, a *strings.Reader and a regular file of up to 64 MiB
	// become a file with a size. The run never waits for any other, and unless that is an *os.File,
	// a Read may still be in progress when the run has ended.
	Stdin io.Reader

	// Stdout and Stderr get the streams as they are written; a nil one is captured in the
	// Result instead. If both are the same writer, they share a pipe and keep their order.
	Stdout, Stderr io.Writer

	// Terminal gives the program a terminal of its own that mirrors Stdin, which must be a
	// terminal and is in raw mode until the run ends.
	Terminal bool

	Limits Limits

	// Stack bounds each process's stack, in bytes. By default it is 8 MiB, and the program can raise it.
	Stack Ulimit

	// Volumes are the host paths that the jail sees.
	Volumes []Volume

	// Tmpfs adds writable directories in memory, or resizes /tmp and /dev/shm (64 MiB each).
	Tmpfs []Tmpfs

	// OutputDir receives a copy of what the program leaves in /tmp/out.
	OutputDir string

	// LeaveFiles keeps the content of a Result's Files out of this process's memory. It stays
	// in the ended jail's /tmp, for Result.OpenFile, until Result.Close.
	LeaveFiles bool

	Network Network
	Seccomp Seccomp

	// Ports let the host connect to servers on the jail's loopback. Result.Ports says where.
	Ports []Port

	// RootFS is a directory to use as the root, in place of the host's system directories.
	// Image is the same for an image in the local store. Neither is ever altered.
	RootFS, Image string

	// Isolation is "namespaces" (the default), "gvisor" or "microvm".
	Isolation string

	// Kernel is the file that a microVM boots: by default the newest in /boot. Its modules are
	// in ../lib/modules. Accel is "kvm" (the default), or "tcg" for emulation, which is slow and no boundary.
	Kernel, Accel string

	// Audit is the file that gets a record of each run, or DefaultAudit. Empty is none.
	Audit string

	// Policy is a Rego file or the URL of an OPA server, asked about each run and connection.
	Policy string

	// Labels are for the audit log and the policy.
	Labels map[string]string

	// CgroupParent is an existing cgroup to put the jail's under, as a path in the hierarchy.
	CgroupParent string

	// RequireCgroups refuses to run where a limit would have to do with a weaker mechanism.
	RequireCgroups bool

	// Executable is an installed gojail of the same version, to serve as the jail's init.
	// By default the calling program's own binary does, before any of its code has run.
	Executable string
}

// DefaultAudit in Spec.Audit is the command line's log: $XDG_STATE_HOME/gojail/audit.jsonl.
// If that cannot be written and there is no Policy, the program still runs, with a warning.
// Any other log must be.
const DefaultAudit = "default"

// Limits bound the program and all its descendants together.
type Limits struct {
	Memory    int64         // in bytes, with files in tmpfs and without swap; 256 MiB
	Pids      int           // processes and threads; 64
	CPUs      float64       // bandwidth; 1
	CPUTime   time.Duration // in total; no limit
	Timeout   time.Duration // wall time; 10 s. See NoTimeout.
	MaxOutput int64         // bytes of each captured stream; 1 MiB. The rest is dropped.

	// These bound a compiler, in place of Memory and Timeout.
	CompileMemory  int64         // 1 GiB
	CompileTimeout time.Duration // 30 s
}

// DefaultLimits returns the limits that a zero Limits stands for.
func DefaultLimits() Limits { return Limits(plan.DefaultLimits()) }

// NoTimeout in Limits.Timeout lets the program run for ever.
const NoTimeout time.Duration = -1

// A Ulimit is a limit that the program can raise from Soft to Hard. -1 is none, and a Hard of 0 is the same as Soft.
type Ulimit struct{ Soft, Hard int64 }

// A Volume shows a host file or directory in the jail.
type Volume struct {
	Host string
	Jail string // an absolute path; by default the same as on the host
	Mode Mode
}

// A Mode says what becomes of writes to a Volume. The zero Mode is ReadOnly.
type Mode string

// The modes of a Volume.
const (
	ReadOnly    Mode = "ro"
	ReadWrite   Mode = "rw"  // new files are the caller's, and never setuid
	CopyOnWrite Mode = "cow" // writes are discarded, and listed in Result.Changes
)

// A Tmpfs is an empty, writable directory that ends with the jail.
type Tmpfs struct {
	Path   string
	Size   int64 // in bytes; 64 MiB
	NoExec bool  // its files cannot be executed
}

// Network opens a way out, through an HTTP proxy. The zero value has none.
type Network struct {
	AllowHosts    []string // HOST[:PORT] or *.DOMAIN[:PORT]; ports 80 and 443 unless given
	AddHosts      []string // NAME:IP pins a name, and lets it have a private address
	UpstreamProxy string   // a URL to chain to; the jail never sees its credentials

	// AllowECH lets TLS carry an Encrypted Client Hello, or the decoy of one that browsers send. Where
	// an allowed host's server accepts ECH, the program can then reach the other sites that it serves.
	AllowECH bool

	// AllowURLs are rules such as "GET,HEAD https://example.org/docs/*". A host that has one gets no other request.
	// TLS to their hosts, and to those of Secrets, is decrypted.
	AllowURLs []string
	Secrets   []Secret
}

// A Secret is a value that the jail can use and never holds. Its variable in the jail has a placeholder,
// which the proxy swaps for the value in the headers of HTTPS requests to the Hosts, and back in their replies.
type Secret struct {
	Name  string // of the variable
	Value string
	Hosts []string // as in AllowHosts, and allowed like those
}

// A Port publishes one of the jail's TCP ports on the host.
type Port struct {
	Jail   int
	Host   int    // by default each jail gets a free one, and a Pool takes no other
	HostIP string // 127.0.0.1 by default
}

// Seccomp changes the system call filter.
type Seccomp struct {
	Allow       []string // further calls to allow
	Profile     []byte   // a Docker-format profile, to replace the allowlist
	TraceDenied bool     // list the denied calls in Result.DeniedSyscalls
}

// A Job is one run in a Pool, or one step of a Session. Its fields mean what they do in a Spec.
//
// A step with no Command, Code or Language may have only Files, Fetch, Diff or Fork. It then fails
// if a file cannot be fetched, and takes relative Files from its Dir, if it has one.
type Job struct {
	Command  []string
	Code     string
	Language string
	Stdin    []byte
	Env      []string          // added to the Spec's
	Files    map[string][]byte // added to the Spec's; in a Session, anywhere in a writable mount
	Labels   map[string]string // added to the Spec's, which cannot be changed
	Limits   Limits            // may only be tighter than the Spec's

	// ID is a string or a number, for the audit log.
	ID any

	Reply, Block  string
	Cases         []Case // neither these nor Tests are for a Session
	Compare       string
	Checker       *Checker
	StopOnFailure bool
	Tests         string

	Dir         string   // taken from the Spec's, if it is relative
	Executables []string // those of Files that get mode 0755
	Fetch       []string
	Diff        bool

	// Stdout and Stderr get all of each stream as it is written, and the Result has them as usual.
	// A slow writer holds up the program, and never its deadline.
	Stdout, Stderr io.Writer

	// Session names a Session of the Pool's to run the job in. The first job starts it.
	Session string

	// Fork names another of the Pool's sessions. Session must be new, and starts with a copy of that one's files and Env.
	Fork string

	// Background lets later steps go ahead once this one has started; see Session.Start. It takes no place
	// in a Pool, has no timeout but one of its own, and is canceled when the session ends.
	Background bool
}
