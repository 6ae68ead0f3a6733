package cgroup

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// family lists the processes that must move together: this one, and the init that it may have
// forked before its runtime, which starts the program in the jail's cgroup from where it is.
func family() []string {
	pids := []string{strconv.Itoa(os.Getpid())}
	var exit unix.Siginfo
	early := pid1.Early().Pid
	if early > 0 && unix.Waitid(unix.P_PID, early, &exit, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil &&
		exit.Signo == 0 {
		pids = append(pids, strconv.Itoa(early)) // it is alive, and still our child
	}
	return pids
}
