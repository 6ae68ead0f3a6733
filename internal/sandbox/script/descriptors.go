package script

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

func (s *Script) allocate() FD {
	fd := slices.Index(s.open, false)
	if fd < 0 {
		fd, s.open = len(s.open), append(s.open, false)
	}
	s.open[fd] = true
	return FD(fd)
}

// Open adds a system call that returns a descriptor.
func (s *Script) Open(number int, args ...any) FD {
	fd := s.allocate()
	s.Call(number, args...).Want = int32(fd)
	return fd
}

// Pipe makes one.
func (s *Script) Pipe() (read, write FD) {
	s.Call(unix.SYS_PIPE2, s.Words(0), 0)
	return s.allocate(), s.allocate()
}

// SocketPair makes one.
func (s *Script) SocketPair() (one, other FD) {
	s.Call(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_STREAM, 0, s.Words(0))
	return s.allocate(), s.allocate()
}

// Reserve keeps what is opened next off the lowest free numbers, until they are closed.
func (s *Script) Reserve(count int) (reserved []FD) {
	for range count {
		reserved = append(reserved, s.Open(unix.SYS_DUP, pid1.Control))
	}
	return reserved
}

// Close closes descriptors.
func (s *Script) Close(fds ...FD) {
	for _, fd := range fds {
		s.Call(unix.SYS_CLOSE, fd)
		s.open[fd] = false
	}
}

// CloseAllBut closes every other descriptor, whether or not this script opened it. The
// control socket stays open.
func (s *Script) CloseAllBut(keep ...FD) {
	const last = 1<<31 - 1
	keep = append(slices.Clone(keep), pid1.Control)
	slices.Sort(keep)
	s.open = append(s.open[:0], make([]bool, keep[len(keep)-1]+1)...)
	first := FD(0)
	for _, fd := range keep {
		if first < fd {
			s.Call(unix.SYS_CLOSE_RANGE, first, fd-1, 0)
		}
		s.open[fd], first = true, fd+1
	}
	s.Call(unix.SYS_CLOSE_RANGE, first, last, 0)
}

// Write writes all of content, a string or []byte.
func Write[T string | []byte](s *Script, fd FD, content T) {
	s.Call(unix.SYS_WRITE, fd, content, len(content)).Want = int32(len(content))
}

// WriteFile opens path for writing with the extra flags and, if it creates it, the mode.
func WriteFile[T string | []byte](s *Script, path string, flags, mode int, content T) {
	fd := s.Open(unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_WRONLY|flags, mode)
	if len(content) > 0 {
		Write(s, fd, content)
	}
	s.Close(fd)
}

// MaxDescriptors is the most that one message can carry (SCM_MAX_FD).
const MaxDescriptors = 253

// Receive takes count descriptors, which the supervisor sends after the script, in full messages of one byte.
func (s *Script) Receive(count int) []FD {
	for left := count; left > 0; left -= MaxDescriptors {
		control := make([]byte, unix.CmsgSpace(4*min(left, MaxDescriptors)))
		s.Call(unix.SYS_RECVMSG, pid1.Control, s.message(s.Words(0), 1, control), 0).Want = 1
	}
	fds := make([]FD, count)
	for i := range fds {
		fds[i] = s.allocate()
	}
	return fds
}

// Report sends the supervisor a report of the given kind, with the time and descriptors.
func (s *Script) Report(kind uint32, fds ...FD) {
	const size = int(unsafe.Sizeof(pid1.Report{}))
	at, _ := s.word(Bytes(pid1.Report{Kind: kind}))
	s.Call(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, Pointer(at+unsafe.Offsetof(pid1.Report{}.Time)))
	if len(fds) == 0 {
		s.Call(unix.SYS_WRITE, pid1.Control, Pointer(at), size).Want = int32(size)
		return
	}
	numbers := make([]int, len(fds))
	for i, fd := range fds {
		numbers[i] = int(fd)
	}
	s.Call(unix.SYS_SENDMSG, pid1.Control, s.message(Pointer(at), size, unix.UnixRights(numbers...)), 0).Want = int32(size)
}

// message stores a struct msghdr.
func (s *Script) message(body Pointer, size int, control []byte) Pointer {
	return s.Words(0, 0, s.Words(body, size), 1, control, len(control), 0)
}
