package harvest

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Owner is who a jail is on the host, where the caller is root.
type Owner struct{ UID, GID int }

// act runs work with the jail's rights to files, and none of root's. They are one thread's, and Go
// clones no thread from one that is locked.
func (o *Owner) act(work func() error) error {
	if o == nil {
		return work()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer keepAttributes()()
	groups, err := unix.Getgroups()
	if err == nil && len(groups) > 0 {
		err = unix.Setgroups(nil)
		defer func() { _ = unix.Setgroups(groups) }()
	}
	gid, _ := unix.SetfsgidRetGid(o.GID)
	uid, _ := unix.SetfsuidRetUid(o.UID) // which also takes the capabilities that override a file's mode
	defer func() { _, _ = unix.Setfsuid(uid), unix.Setfsgid(gid) }()
	nowUID, _ := unix.SetfsuidRetUid(-1) // neither call reports a refusal
	nowGID, _ := unix.SetfsgidRetGid(-1)
	if err != nil || nowUID != o.UID || nowGID != o.GID {
		return errors.New("gojail cannot take on the rights of the jail's user: root needs CAP_SETUID and CAP_SETGID")
	}
	return work()
}

// keepAttributes returns what restores the two that the kernel clears at a change of user.
func keepAttributes() (restore func()) {
	var deathSignal int32
	dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&deathSignal)), 0)
	return func() {
		if dumpable == 1 {
			_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
		}
		if deathSignal != 0 {
			_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(deathSignal), 0, 0, 0)
		}
	}
}

// elsewhere runs a part of act's work with the caller's own rights.
func elsewhere(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
}
