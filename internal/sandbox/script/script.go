// Package script writes down system calls for the jail's init to execute (package pid1).
// Nothing here touches the kernel.
//
// A script has no variables. Init is alone with its descriptor table, and the kernel hands
// out the lowest free number, so each descriptor is known in advance; init checks that it
// got the one predicted.
package script

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// An FD is a descriptor as init will see it.
type FD int

// A Pointer is the address that some data will have in init.
type Pointer int

// A Script is a sequence of operations under construction.
type Script struct {
	ops         []pid1.Op
	data        []byte
	relocations []uint32
	steps       []step
	open        []bool // by descriptor
}

type step struct{ action, object string }

// New returns a script for an init whose only descriptor is the control socket.
func New() *Script {
	s := &Script{
		ops:   make([]pid1.Op, 0, 160),
		data:  make([]byte, 0, 4096),
		steps: make([]step, 0, 96),
		open:  make([]bool, pid1.Control+1, 32),
	}
	s.open[pid1.Control] = true
	s.Step("instruct init", "")
	return s
}

// Step names the operations that follow, for the message "cannot <action> <object>".
func (s *Script) Step(action, object string) {
	s.steps = append(s.steps, step{action, object})
}

// StepName returns the action and object of the step that a Failed report names.
func (s *Script) StepName(index uint32) (action, object string) {
	if int(index) >= len(s.steps) {
		return "set up the jail", ""
	}
	return s.steps[index].action, s.steps[index].object
}

// Call adds a system call. An argument is an integer, an FD, a Pointer, or a string or
// []byte, which is copied and passed by address. The Op is valid until the next call.
func (s *Script) Call(number int, args ...any) *pid1.Op {
	op := pid1.Op{Number: int32(number), Want: pid1.AnyResult, Step: uint16(len(s.steps) - 1)}
	for i, arg := range args {
		word, isPointer := s.word(arg)
		op.Args[i] = word
		if isPointer {
			op.Pointers |= 1 << i
		}
	}
	s.ops = append(s.ops, op)
	return &s.ops[len(s.ops)-1]
}

// Try is Call, except that the given error is no failure.
func (s *Script) Try(tolerated unix.Errno, number int, args ...any) *pid1.Op {
	op := s.Call(number, args...)
	op.Tolerate = 1 << tolerated
	return op
}

func (s *Script) word(arg any) (word uintptr, isPointer bool) {
	switch v := arg.(type) {
	case int:
		return uintptr(v), false
	case int64:
		return uintptr(v), false
	case FD:
		return uintptr(v), false
	case Pointer:
		return uintptr(v), true
	case string:
		at := len(s.data)
		s.data = append(append(s.data, v...), 0)
		return uintptr(at), true
	case []byte:
		at := s.align()
		s.data = append(s.data, v...)
		return uintptr(at), true
	}
	panic("script: unsupported argument type")
}

func (s *Script) align() int {
	for len(s.data)%8 != 0 {
		s.data = append(s.data, 0)
	}
	return len(s.data)
}

// Words stores a C structure or array whose fields are all 64 bits wide. Fields are given
// as the arguments of Call are.
func (s *Script) Words(fields ...any) Pointer {
	at := s.align()
	s.data = append(s.data, make([]byte, 8*len(fields))...)
	for i, field := range fields {
		word, isPointer := s.word(field)
		binary.NativeEndian.PutUint64(s.data[at+8*i:], uint64(word))
		if isPointer {
			s.relocations = append(s.relocations, uint32(at+8*i))
		}
	}
	return Pointer(at)
}

// Strings stores a null-terminated array of strings, such as argv.
func (s *Script) Strings(list []string) Pointer {
	fields := make([]any, 0, len(list)+1)
	for _, text := range list {
		at, _ := s.word(text)
		fields = append(fields, Pointer(at))
	}
	return s.Words(append(fields, 0)...)
}

// Bytes views a slice of plain structures as the bytes that the kernel would read.
func Bytes[T any](values ...T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// Fork starts the program's process. The two functions write what it and init do next, and
// the script then goes on as the program's.
func (s *Script) Fork(program func(), init func(pidfd FD)) { s.ForkInto(0, program, init) }

// ForkInto is Fork into a v2 cgroup, unless that is 0.
func (s *Script) ForkInto(cgroup FD, program func(), init func(pidfd FD)) {
	fork, inherited := len(s.ops), slices.Clone(s.open)
	s.Call(pid1.Fork, 0, cgroup)
	program()
	programs := s.open
	s.open = inherited
	pidfd := s.allocate()
	s.ops[fork].Args[0], s.ops[fork].Want = uintptr(len(s.ops)), int32(pidfd)
	init(pidfd)
	s.open = programs
}

// Flush returns what has been written, in the parts that make its wire format, and begins
// the next script. The parts are valid until the next operation is added.
func (s *Script) Flush() [][]byte {
	s.align()
	header := pid1.Header{Ops: uint32(len(s.ops)), DataBytes: uint32(len(s.data)),
		Relocations: uint32(len(s.relocations)), Version: pid1.Version}
	parts := [][]byte{Bytes(header), Bytes(s.ops...), s.data, Bytes(s.relocations...)}
	s.ops, s.data, s.relocations = s.ops[:0], s.data[:0], s.relocations[:0]
	return parts
}
