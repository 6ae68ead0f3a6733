package jail

import (
	"bytes"
	"io"

	"github.com/gojail/gojail/internal/sandbox/harvest"
)

// A Status says what ended a run. It comes from the supervisor and the kernel, never from
// anything that the program wrote. Treat one that you do not know as a failure.
type Status string

// The statuses.
const (
	StatusExited      Status = "exited"   // with any exit code
	StatusSignaled    Status = "signaled" // by a signal that no limit caused
	StatusTimeout     Status = "timeout"
	StatusCPULimit    Status = "cpu_limit"
	StatusOutOfMemory Status = "out_of_memory"
	StatusDenied      Status = "denied" // by the policy
	StatusCanceled    Status = "canceled"
	StatusError       Status = "error" // gojail's own failure, or a program that could not be executed

	StatusCompileError Status = "compile_error" // with the compiler's exit code and stderr
	StatusSkipped      Status = "skipped"       // a case that did not run
)

// A Result is the account of a run. Its JSON is what `gojail --json` prints.
type Result struct {
	RunID  string `json:"run_id"`
	Status Status `json:"status"`

	// ExitCode is the program's own; or 128+N for signal N, 124 for a timeout, 137 when it
	// was killed for memory or CPU time or canceled, 125 for gojail's own failure, 126 if
	// it was denied or is not executable, and 127 if it was not found.
	ExitCode int    `json:"exit_code"`
	Signal   string `json:"signal,omitempty"` // such as SIGSEGV

	// Starved says that a timeout was the host's doing: the program waited for a processor for over a quarter of it.
	Starved bool `json:"starved,omitempty"`

	// Verdict and Passed are set if there were Cases or Tests. Tests count as one. With Cases, the
	// other fields are those of the first that failed, or else of the last.
	Verdict Verdict `json:"verdict,omitempty"`
	Passed  *int    `json:"passed,omitempty"`
	Name    string  `json:"name,omitempty"` // of a case

	Message  string   `json:"message,omitempty"`  // one sentence on what ended the run
	Hints    []string `json:"hints,omitempty"`    // what stopped the program, and which flag changes it
	Warnings []string `json:"warnings,omitempty"` // what gojail could not enforce, record or return

	// Stdout and Stderr hold the exact bytes of the captured streams. JSON cannot, unless
	// they are UTF-8; if they are not, the Base64 fields repeat them.
	Stdout          string `json:"stdout"`
	Stderr          string `json:"stderr"`
	StdoutBase64    []byte `json:"stdout_base64,omitempty"`
	StderrBase64    []byte `json:"stderr_base64,omitempty"`
	StdoutTruncated bool   `json:"stdout_truncated"`
	StderrTruncated bool   `json:"stderr_truncated"`

	Value       string `json:"value,omitempty"`        // the repr of a session step's final expression
	SessionLost bool   `json:"session_lost,omitempty"` // Python's variables are gone; a warning says if the files are too

	Usage      Usage      `json:"usage"`
	EnforcedBy EnforcedBy `json:"enforced_by"`

	// Files are those in /tmp/out, if Stdout is captured or there is an OutputDir, and then those that were fetched.
	Files          []File       `json:"files,omitempty"`
	Changes        []Change     `json:"changes,omitempty"`
	Connections    []Connection `json:"connections,omitempty"`
	DeniedSyscalls []string     `json:"denied_syscalls,omitempty"`

	// NewChanges are a step's own, where Changes are all that its session has made.
	NewChanges []Change `json:"new_changes,omitempty"`

	// Patches has, by its path in the jail, each CopyOnWrite volume's changes as `git apply` takes them:
	// with modes, links and binary files, and nothing under .git. Each has 32 MiB at most.
	Patches map[string]string `json:"patches,omitempty"`

	// Ports has the host's port for each of the jail's that is published.
	Ports map[int]int `json:"ports,omitempty"`

	// Compile is the compiler's run, if the language has one.
	Compile *Result `json:"compile,omitempty"`

	// Cases have no Files. Past 16 MiB together, each keeps only the first KiB of its streams.
	Cases []Result `json:"cases,omitempty"`

	left *harvest.Left
}

// Succeeded reports whether the program exited with code 0 and, if it was judged, was accepted.
func (r *Result) Succeeded() bool {
	return r.Status == StatusExited && r.ExitCode == 0 && (r.Verdict == "" || r.Verdict == VerdictAccepted)
}

// OpenFile reads one of Files, whether its Content is there or Spec.LeaveFiles was set. In a
// session, read a file that was left before the next step can change it.
func (r *Result) OpenFile(file File) io.ReadCloser {
	if r.left == nil || file.Content != nil {
		return io.NopCloser(bytes.NewReader(file.Content))
	}
	return r.left.Open(file.Path, file.Size)
}

// Close discards the files that Spec.LeaveFiles has kept. Without that it is not needed.
func (r *Result) Close() { r.left.Close() }

// Usage is what a run consumed.
type Usage struct {
	SetupMS         float64 `json:"setup_ms"` // before the program started
	WallMS          float64 `json:"wall_ms"`  // from then until it ended
	CPUMS           float64 `json:"cpu_ms"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
	CPUWaitMS       float64 `json:"cpu_wait_ms"` // for a processor that others had; at least
}

// EnforcedBy names the mechanism behind each limit: cgroup2, cgroup1, fallback or none.
type EnforcedBy struct {
	Memory string `json:"memory"`
	Pids   string `json:"pids"`
	CPU    string `json:"cpu"`
}

// A File is one that the program left in /tmp/out, or that was fetched.
type File struct {
	Path    string `json:"path"` // relative to /tmp/out, or as it was asked for
	Size    int64  `json:"size"`
	Content []byte `json:"content_base64"` // if it was fetched; or if Stdout is captured, unless Spec.LeaveFiles
}

// A Change is a discarded write to a CopyOnWrite volume.
type Change struct {
	Path string `json:"path"` // in the jail
	Kind string `json:"kind"` // added, modified or deleted
}

// A Connection is an attempt to reach a host through the proxy.
type Connection struct {
	Host    string `json:"host"`
	Port    int    `json:"port"`
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason,omitempty"` // why it was refused, or what went wrong

	// A host with a Secret or a URL rule has a Connection for each request, with these.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`   // without the query
	Secret string `json:"secret,omitempty"` // the names of those that were sent, with commas between them
}
