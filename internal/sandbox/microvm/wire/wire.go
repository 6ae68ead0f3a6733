// Package wire is what the supervisor and a guest say to each other. Each request has a stream of its own:
//
//	host:  Request, then a Plan or a Program and files, if the operation has them
//	guest: Replies, each with the bytes that it announces; the last one says so
//
// The guest trusts the host, which sends gob. What comes back is JSON of a bounded length, and is checked by its reader.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// Hello is a guest's first bytes. It would drop any that reached it before.
const Hello = "gojail guest 1\n"

// Where a guest finds things. The exports are 9p's tags too.
const (
	Modules       = "/modules" // to be loaded in the order of their names
	SystemExport  = "/system"  // taken to stay as it is
	VolumesExport = "/volumes"
)

// User is who the guest's init is, and the monitor in its jail. So the jail's user owns in the guest what it would without one.
const User = 1000

// MaxPipe is the size to which a program can enlarge a pipe.
const MaxPipe = 512 << 10

// An Op is a method of sandbox.Box, sandbox.Process or harvest.Access, but for those explained.
type Op int

// The operations.
const (
	Create Op = iota + 1
	IsOver
	Dial
	Accept // the next connection to the proxy's port

	Start  // replies once the program runs, and again with its Outcome
	Attach // the stream becomes the one of the process that Number names
	Signal
	Kill
	Usage
	SetForeground
	NextPart
	KillPart
	Lingers
	Close

	Output
	Products
	Read
	Write
	Remove
	Changes
	Patch
	IsFull
)

// A process's streams. Those before Outputs come from it.
const (
	Stdout = iota
	Stderr
	LinkOut
	Stdin
	LinkIn
	Channel // from the guest, as Replies with Marks

	Outputs = Stdin
)

// A Request is the first thing on a stream.
type Request struct {
	Op      Op
	Subject int64  // the host's number for a process or a collector
	Number  int64  `json:",omitzero"`
	Name    []byte `json:",omitzero"` // as all names here, since JSON's strings hold only UTF-8
}

// A Plan is what a guest needs of a sandbox.Plan.
type Plan struct {
	Root                rootfs.Layout
	UID, GID, ProxyPort int
	Limits              sandbox.Limits
	Stack               sandbox.Ulimit
	Filter              seccomp.Options
	Volumes             []string

	HasOneUser, Lasting, Dials, Merged, HasVolumes bool

	Now time.Time
}

// A Program is what a guest needs of a sandbox.Program. Its files follow, and then its stdin if that is a file.
type Program struct {
	Paths, Args, Env []string
	Dir              string
	Limits           sandbox.Limits
	Sizes            []rootfs.Mount
	StdinSize        int64

	HasStdinFile, HasLink, Merged, Channel, Background bool
}

// Marks say how much of each output a process had written. The host passes that on before what the marks came with.
type Marks [Outputs]int64

// A Reply is an answer, or one entry of a list.
type Reply struct {
	More    bool            `json:",omitzero"`
	Error   *Error          `json:",omitzero"`
	Number  int64           `json:",omitzero"`
	Size    int64           `json:",omitzero"` // of the bytes that follow
	Name    []byte          `json:",omitzero"`
	Kind    string          `json:",omitzero"` // of a file, a change or a side of a patch; or why a file was left out
	Version harvest.Version `json:",omitzero"`

	End    sandbox.End        `json:",omitzero"`
	Status syscall.WaitStatus `json:",omitzero"`
	Usage  sandbox.Usage      `json:",omitzero"`
	Marks  Marks              `json:",omitzero"`
}

// The kinds of entry in the replies to Output and Products. Any other is a reason.
const (
	Directory  = "directory"
	Regular    = "file"
	Executable = "executable"
)

// maxMessage has room for the deepest path that is listed.
const maxMessage = 64 << 10

// ErrMalformed is the cause of every refusal of what a guest has said.
var ErrMalformed = errors.New("the guest's reply is malformed")

// Send writes a Request or a Reply.
func Send(w io.Writer, message any) error {
	text, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
	}
	return err
}

// Receive reads one.
func Receive(r io.Reader, message any) error {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return err
	}
	if length > maxMessage {
		return fmt.Errorf("%w: it has %d bytes", ErrMalformed, length)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return err
	}
	if json.Unmarshal(text, message) != nil {
		return ErrMalformed
	}
	return nil
}
