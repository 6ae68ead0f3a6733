package sandbox

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

const (
	// Hostname is every box's name.
	Hostname = "gojail"
	// OpenFiles bounds the descriptors of each process.
	OpenFiles = 4096
	// ChannelFD is where an interpreter that serves the supervisor finds its socket.
	ChannelFD = 4
	// LinkFD and the next are where a program finds its Link. A template's fork keeps what lies from there on.
	LinkFD = 30
)

// A Plan is a box, decided. It is not changed once made.
type Plan struct {
	Root     rootfs.Layout
	UID, GID int    // as seen inside
	Limits   Limits // the widest that a process may have

	Stack Ulimit // zero for the default

	Filter  *seccomp.Filter
	Profile bool // the filter is the user's, and may deny anything
	Trace   bool // the filter hands its denials to the supervisor
	// HasOneUser says that the filter lets the program make no user namespace, in which other IDs would exist.
	HasOneUser bool

	// Lasting says that the box takes many processes, and ends only with Close. It also Pauses. Unless it
	// HoldsJails, the Limits bound them all together, and each Program says which streams it has.
	Lasting bool
	// Pauses says that PauseAfter may be called. Timeouts are then the supervisor's to keep.
	Pauses bool
	// HoldsJails says that the program is ours, and that jails are built within this one. They take
	// the shares of the user's quotas, and would have to divide this box's among them.
	HoldsJails bool
	// Nesting is the filter under which a Lasting box builds others, for Nest. With it, the box's
	// process is a template: it keeps the one capability that it takes to fork into them.
	Nesting *seccomp.Filter
	// Aside is for a nested box: where the outer one keeps each volume, by its target.
	Aside map[string]string

	Volumes []string // the targets of those that Files is to reach, besides the tmpfs mounts
	Dials   bool     // Dial may be called

	// ReadsCold says that no file is in memory before the program reads it, as in a guest. So its own code counts against its limit.
	ReadsCold bool

	CgroupParent   string
	RequireCgroups bool

	Merged    bool   // stdout and stderr share a pipe, which keeps their order
	Channel   bool   // the program gets a socket at ChannelFD
	Terminal  int    // how many of descriptors 0, 1 and 2 are a terminal of the box's own
	ProxyPort int    // if not 0, the supervisor listens there on the box's loopback
	Init      string // the binary to run as init
}

// Limits bound a program and its descendants together. A zero duration is no bound.
type Limits struct {
	Memory           int64
	Pids             int
	CPUs             float64
	CPUTime, Timeout time.Duration
}

// A Ulimit is a limit on each process, in which -1 is none.
type Ulimit struct{ Soft, Hard int64 }

// A Program is what a process runs.
type Program struct {
	Paths     []string // the first that exists is executed
	Args, Env []string
	Dir       string
	Files     []File         // in the order of their paths
	Limits    Limits         // no wider than the plan's
	Terminal  *stdio.Look    // if the plan has one
	Stdin     *os.File       // in place of the pipe; or nil
	Link      []*os.File     // a pipe from another box's program, and one to it; or nil
	Sizes     []rootfs.Mount // to rewrite, in a root that is Resizable

	// These are for a Lasting box.
	Merged, Channel bool // as in a Plan
	Background      bool // see Process.SetForeground
}

// A File is written before the program starts. That of a Program is new, and beneath rootfs.Home.
type File = harvest.Input

// ReapFlags are those of init's last operation.
func (p *Plan) ReapFlags() (flags int) {
	if p.Lasting {
		return pid1.Pauses | pid1.Serves
	}
	if p.Pauses {
		flags |= pid1.Pauses
	}
	if p.Dials {
		flags |= pid1.Dials
	}
	return flags
}

// CheckProfile refuses a profile that denies the calls which are made after it is loaded.
func (p *Plan) CheckProfile() error {
	needed := []int{unix.SYS_EXECVE}
	if p.Trace { // to hand over the listener, before anyone can answer a denial
		needed = append(needed, unix.SYS_CLOCK_GETTIME, unix.SYS_SENDMSG)
	}
	for _, call := range needed {
		if p.Profile && p.Filter.Errno(call, [6]uint64{}) != 0 {
			return fmt.Errorf("the seccomp profile denies %s, without which the program cannot start: "+
				"add --allow-syscall %[1]s", seccomp.Name(call))
		}
	}
	return nil
}
