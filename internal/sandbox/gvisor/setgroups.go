package gvisor

import (
	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
)

// denySetgroups must precede the group map in newer releases. Older ones lack the file.
func denySetgroups(s *script.Script) {
	const deny = "deny"
	file := s.Open(unix.SYS_DUP, pid1.Control) // only to learn the next free number
	s.Close(file)
	s.Try(unix.ENOENT, unix.SYS_OPENAT, unix.AT_FDCWD, "/proc/self/setgroups", unix.O_WRONLY).Want = int32(file)
	s.Try(unix.EBADF, unix.SYS_WRITE, file, deny, len(deny)).Want = int32(len(deny))
	s.Try(unix.EBADF, unix.SYS_CLOSE, file)
}
