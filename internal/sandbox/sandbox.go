// Package sandbox is the seam between the code that decides and reports, and the back ends, which confine.
//
//	Backend.Create(plan) -> Box: namespaces, mounts and a port for the proxy
//	Box.Start(program)   -> Process: its own limits, streams and outcome
//
// Nothing above the seam asks which back end it has.
package sandbox

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

// A Backend builds boxes. It is safe for concurrent use.
type Backend interface {
	// Anticipate says that the next Create will get this plan with a Root, so that work on the box can
	// overlap the planning of that. cancel undoes what Create has not taken. A failure shows in Create.
	Anticipate(ctx context.Context, plan *Plan) (cancel func())
	// Create starts to build a box, which runs nothing until Start.
	Create(ctx context.Context, plan *Plan) (Box, error)
	// Borrow takes up a box that another process of the same binary has built for this plan. It
	// closes the loan's descriptors with the box, or if it fails.
	Borrow(plan *Plan, loan Loan) (Box, error)
}

// A Loan is a Ready box on its way to another process, which starts and supervises the program.
type Loan struct {
	Terms       string
	Descriptors []int // any beyond the back end's own are only kept open
}

// A Box is a jail without a program. Unless its plan is Lasting, it takes one process and ends with it.
type Box interface {
	// Ready waits until only Start is left to do. Calling it is optional.
	Ready(ctx context.Context) error
	// Start starts a program behind every wall. That it cannot be executed may show only in Wait.
	Start(ctx context.Context, program *Program) (Process, error)
	// Nest starts to build a box within this one, whose plan has Nesting. Its process is not
	// executed: fork has one of this box's processes fork it.
	Nest(ctx context.Context, plan *Plan, fork Forker) (Box, error)
	// Lend has send pass a Ready box on. The box then ends with its borrower, and outlasts its
	// lender; all that the lender may still do is Close it.
	Lend(send func(Loan) error) error
	// Files and Listen are valid from Ready or the first Start to Close, whether or not anything runs.
	Files() harvest.Access
	// Dial connects to a port of the box's loopback. It may be called at any time after the first Start.
	Dial(ctx context.Context, port int) (Conn, error)
	// Listen returns the socket at the plan's ProxyPort, and the directory that lists the box's sockets.
	Listen() (listener, table *os.File)
	// PauseAfter has the box itself stop all its processes after that time, unless it is called
	// again before. 0 is never. So a deadline holds even while the supervisor is stopped.
	PauseAfter(time.Duration)
	// Resume continues the box's processes, whoever stopped them.
	Resume()
	// Kill ends every process, after which none can be started. It may be called during their Wait.
	Kill()
	// IsOver reports whether the box can run nothing more, whoever ended it.
	IsOver() bool
	// Close ends whatever still runs and removes every trace of the box.
	Close()
}

// A Conn is what a net.TCPConn has in common with a connection into a guest.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// A Forker asks a template for a fork in a PID namespace. The fork makes the calls that come on the
// control socket, and the template writes a pid1.Report to the pipe exit when it has reaped it.
type Forker func(control, pidNamespace, exit int) error

// A Process is a program in a box, with all that it starts. All methods but Close may be called during Wait.
type Process interface {
	// Streams are the supervisor's ends of the program's.
	Streams() *stdio.Pipes
	// Wait enforces the limits until the program ends. Only in a Lasting box may what it started run on.
	Wait() Outcome
	// Signal signals the program; SIGINT, as from a terminal, goes to its process group.
	Signal(syscall.Signal) error
	// Kill makes Wait return with the given end, unless the program has ended already.
	Kill(End)
	Usage() Usage
	// Threads lists some or all of those that are there now.
	Threads() []Thread

	// These are for a Lasting box.

	// SetForeground says whether it is the first to go when the box runs out of memory. A program
	// is so from Start to the end of Wait, unless it is in the Background.
	SetForeground(bool)
	// NextPart is for a program with a Channel, which runs one step after another. Once it has lowered
	// its RLIMIT_LOCKS to the mark, Signal and Kill spare what it started before. 0 says that they cannot.
	NextPart() (mark int64)
	// KillPart ends what the program has started since NextPart, and not the program.
	KillPart()
	// Lingers reports whether anything that the program started is still running, after Wait.
	Lingers() bool

	// Close ends what is left of the process. Closing its box does so too.
	Close()
}
