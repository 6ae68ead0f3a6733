package imagestore

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// lockFile opens and flocks a file or a directory. The kernel drops the lock when its
// holder dies, so a lock that can be taken proves that nobody is using the path.
func lockFile(path string, how int) (*os.File, error) {
	// os.Open would spend five more calls on offering the file to the poller.
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if err := lockIfStillAt(fd, path, how); err != nil {
		unix.Close(fd)
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// lockIfStillAt fails with ENOENT if the lock's last holder moved the file away after we opened it.
func lockIfStillAt(fd int, path string, how int) error {
	err := unix.Flock(fd, how)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(fd, how)
	}
	if err != nil {
		return err
	}
	var held, current unix.Stat_t
	if err := unix.Fstat(fd, &held); err != nil {
		return err
	}
	if err := unix.Stat(path, &current); err != nil {
		return err
	}
	if held.Dev != current.Dev || held.Ino != current.Ino {
		return unix.ENOENT
	}
	return nil
}
