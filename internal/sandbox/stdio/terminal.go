package stdio

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// Mirror gives the jail's terminal the settings and size of the caller's, and keeps the
// size in step. The caller's goes into raw mode, so that keys such as Ctrl-C reach the jail's.
func Mirror(caller, master *os.File) (restore func(), err error) {
	var saved *unix.Termios
	if err := withFD(caller, func(fd int) (err error) {
		saved, err = unix.IoctlGetTermios(fd, unix.TCGETS)
		return err
	}); err != nil {
		return nil, err
	}
	apply := func(to *os.File, settings *unix.Termios) error {
		return withFD(to, func(fd int) error { return unix.IoctlSetTermios(fd, unix.TCSETS, settings) })
	}
	resize := func() {
		_ = withFD(caller, func(fd int) error {
			size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
			if err != nil {
				return err
			}
			return withFD(master, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
		})
	}
	if err := apply(master, saved); err != nil {
		return nil, err
	}
	raw := *saved
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Oflag &^= unix.OPOST
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if err := apply(caller, &raw); err != nil {
		return nil, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	resize()
	go func() {
		for range resized {
			resize()
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = apply(caller, saved)
	}, nil
}

// IsTerminal reports whether stream is a file that is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && withFD(file, func(fd int) error {
		_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return err
	}) == nil
}

// withFD avoids File.Fd, which would make the file blocking.
func withFD(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) }); controlErr != nil {
		return controlErr
	}
	return err
}
