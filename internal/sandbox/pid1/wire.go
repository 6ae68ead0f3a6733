// Package pid1 is the jail's init. It knows nothing about jails: it executes the system
// calls that the supervisor wrote down for it (package script), and stops at the first
// that fails. That is little enough to need no Go runtime, whose start would cost more
// than all of the mounts, and whose threads would each need their privileges dropped.
//
// The conversation on a control socket:
//
//	supervisor              init                 program (a fork of init)
//	script ---------------> namespaces
//	script ---------------> Fork --------------> user
//	                        privileges, filter
//	                    <-- Built, with pidfds
//	                        Reap
//	script, descriptors -----------------------> mounts
//	script, descriptors -----------------------> cgroups, privileges, filter
//	                    <----------------------- Tracing, with the filter's listener
//	                    <----------------------- Ready, with descriptors
//	script ------------------------------------> files, directory
//	                    <----------------------- Started, then the deadline and execve
//	                    <-- Exited or Expired
//
// Failed can take the place of any report. Where the program is a template's fork, init makes the
// mounts itself, and the fork joins in after Built. Each later process of a lasting box has a
// control socket of its own, on which the conversation starts there too.
//
// The package imports nothing, so that in a program which embeds gojail it initialises before
// any package that imports something.
package pid1

// Name is the argv[0] that makes a binary act as init, if it is also process 1.
const Name = "gojail-init"

// Control is init's descriptor for the control socket.
const Control = 3

// A Header precedes a script's operations, data and relocations, in that order. A
// relocation is the uint32 offset of a pointer within the data. Pointers are sent as
// offsets into the data.
type Header struct {
	Ops, DataBytes, Relocations, Version uint32
}

// Version must change with anything in this file, since init may be another binary than the
// supervisor. Init answers another version with EPROTO at step 0.
const Version = 5

// An Op is one system call, or one of the operations below.
type Op struct {
	Number   int32
	Want     int32  // the only result that counts as success, unless AnyResult
	Tolerate uint32 // bit N: errno N is no failure
	Step     uint16 // names the operation in a Failed report
	Pointers uint16 // bit N: Args[N] is a pointer
	Args     [6]uintptr
}

// AnyResult in Op.Want accepts every result but an error.
const AnyResult = -1

// The operations that are more than one system call.
const (
	// Next replaces the script with the next one on the control socket.
	Next = -1 - iota
	// Fork starts the program's process, which goes on with the following operation.
	// Init goes on at operation Args[0], and its result is a pidfd for the program.
	// Unless Args[1] is 0, it is the descriptor of a v2 cgroup in which to start it.
	Fork
	// Reap waits until the program ends, the timerfd Args[1] fires or the supervisor is gone. Then it kills
	// what is left, reports and exits. Args[0] is a signalfd for ReapSignals, and SIGCONT to init continues
	// every process. Args[2] has the flags below, of which all but the first use the descriptor Args[3].
	Reap
	// Unshare enters new namespaces, Args[0] being Namespaces, unless this init did so when it started early.
	Unshare
	// OpenSelf returns a pidfd for the process that executes it.
	OpenSelf
	// DropBounds empties the bounding set, but for the capabilities in the mask Args[0].
	DropBounds
)

// The flags of Reap.
const (
	// Pauses has the timer only stop every process.
	Pauses = 1 << iota
	// Adopts says that the program is a template's child, whose Exited report comes on a pipe.
	Adopts
	// Serves has init outlive its programs, and fork for each request on a socket until that is closed.
	Serves
	// Dials has init answer requests on a socket, and end with its program as usual.
	Dials
)

// A request is one of these bytes, with a control socket.
const (
	NewProcess = 0 // a fork of init listens on it
	NewBox     = 1 // the same, as the init of new user and PID namespaces

	// These are address families. Init answers Ready, with a TCP socket of the box's network.
	NewSocket4 = 2
	NewSocket6 = 10
)

// MaxProcesses is how many programs one init Serves at a time.
const MaxProcesses = 256

// ReapSignals is the set of SIGCHLD and SIGCONT, which init keeps blocked.
const ReapSignals = 1<<(sigChld-1) | 1<<(sigCont-1)

// Namespaces are those that init makes: mount, UTS, IPC and network. It is born in its
// user and PID namespaces, and the program's process makes the cgroup namespace.
const Namespaces = 0x00020000 | 0x04000000 | 0x08000000 | 0x40000000

// A Report goes from the jail to the supervisor.
type Report struct {
	Kind      uint32
	Step      uint32
	Value     int64    // Failed: the errno, or 0 for an unexpected result. Exited: the wait status.
	Time      [2]int64 // CLOCK_MONOTONIC
	CPUMicros int64    // of the processes that were waited for
	MaxRSSKiB int64    // of the largest of them
}

// The kinds of Report.
const (
	Failed = 1 + iota
	Built
	Ready
	Tracing
	Started
	Exited
	Expired
)
