// Package helper starts a process of gojail's that outlasts its caller, for later runs of the same user to find.
//
// Its socket is abstract, since a volume could reach one with a path. So anyone can connect, and both ends check who has.
package helper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// A Kind of helper is told from the command by its argv[0].
type Kind struct {
	Name  string
	Scope string // follows the user in the names of its sockets
	Limit int    // for each user
}

// A helper's descriptors beyond the standard ones are two bound sockets.
const (
	listenerFD = 3 + iota
	placeFD    // whose name is one of the Limit that there are
)

// ErrTooMany means that the user has a Kind's Limit already.
var ErrTooMany = errors.New("every place for a helper is taken")

// Address completes the name of a socket. Every user can list those.
func (k Kind) Address(name string) string {
	return fmt.Sprintf("@gojail/%d/%s%s", os.Geteuid(), k.Scope, name)
}

// Bind claims an address, so that of two first runs only one starts a process.
func Bind(address string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), address)
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: address}); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return socket, nil
}

// Start leaves a helper with a bound socket, and with none of the caller's streams.
func (k Kind) Start(stdin, listener *os.File) error {
	place, err := Bind(k.Address("0"))
	for i := 1; i < k.Limit && errors.Is(err, unix.EADDRINUSE); i++ {
		place, err = Bind(k.Address(strconv.Itoa(i)))
	}
	if errors.Is(err, unix.EADDRINUSE) {
		return ErrTooMany
	} else if err != nil {
		return err
	}
	defer place.Close()
	helper, err := os.StartProcess("/proc/self/exe", []string{k.Name}, &os.ProcAttr{
		Files: []*os.File{0: stdin, listenerFD: listener, placeFD: place}, // Go opens /dev/null in the gaps
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return err
	}
	return helper.Release()
}

// Begin is a helper's first act. It closes the descriptors that were inherited by mistake, for whose
// end someone may be waiting: Go's own are close-on-exec.
func (k Kind) Begin() {
	unix.CloseOnExec(listenerFD)
	unix.CloseOnExec(placeFD)
	_ = sysfile.EachName(unix.AT_FDCWD, "/proc/self/fd", func(name []byte) {
		fd, _ := strconv.Atoi(string(name))
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > placeFD && err == nil && flags == 0 {
			sysfile.Close(fd)
		}
	})
	_ = sysfile.Write(unix.AT_FDCWD, "/proc/self/comm", k.Name) // only for ps, which would show "exe"
}

// Listen opens the helper's socket to callers, who from then on see this process as their peer.
func Listen(backlog int) (*net.UnixListener, error) {
	socket := os.NewFile(listenerFD, "the helper's socket")
	defer socket.Close()
	if err := unix.Listen(listenerFD, backlog); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}
