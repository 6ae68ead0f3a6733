package walls

import (
	"math"

	"golang.org/x/sys/unix"
)

// An idCall is a system call whose arguments from first on are user (u) and group (g) IDs.
type idCall struct {
	number uint32
	first  int
	ids    string
}

// refuseForeignIDs returns instructions to put before a filter. They are no wall: a jail has
// one user and one group, and the kernel answers any other with EINVAL, where programs
// expect the EPERM that an ordinary user gets.
func refuseForeignIDs(uid, gid int) []unix.SockFilter {
	const (
		load, equals, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		arguments            = 16 // their offset in struct seccomp_data; the call's number is at 0
		unchanged            = math.MaxUint32
		perID                = 4 // instructions
	)
	calls := append([]idCall{
		{unix.SYS_SETUID, 0, "u"}, {unix.SYS_SETREUID, 0, "uu"}, {unix.SYS_SETRESUID, 0, "uuu"},
		{unix.SYS_SETGID, 0, "g"}, {unix.SYS_SETREGID, 0, "gg"}, {unix.SYS_SETRESGID, 0, "ggg"},
		{unix.SYS_FCHOWN, 1, "ug"}, {unix.SYS_FCHOWNAT, 2, "ug"},
	}, olderIDCalls[:]...)
	program := append(make([]unix.SockFilter, 0, 256), unix.SockFilter{Code: load})
	for _, call := range calls {
		program = append(program, unix.SockFilter{Code: equals, K: call.number, Jf: uint8(perID*len(call.ids) + 1)})
		for i, kind := range call.ids {
			own := uid
			if kind == 'g' {
				own = gid
			}
			program = append(program,
				unix.SockFilter{Code: load, K: uint32(arguments + 8*(call.first+i))},
				unix.SockFilter{Code: equals, K: unchanged, Jt: 2},
				unix.SockFilter{Code: equals, K: uint32(own), Jt: 1},
				unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
		}
		program = append(program, unix.SockFilter{Code: load})
	}
	return program
}
