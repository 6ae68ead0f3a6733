package audit

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxRecord = 64 << 20 // the longest line that is written or read
	patience  = time.Second
	pipeBuf   = 4096 // a pipe that polls as writable takes this much without blocking
)

// Log appends records to a file. Any number of goroutines and processes may write to one file.
type Log struct {
	uid      int
	rotateAt int64

	mu        sync.Mutex
	file      *file // nil once closed
	end       int64 // the file's size after our last whole record, which saves checking how it ends
	torn      bool  // our last write failed part way
	lockStuck bool  // do not wait for the lock again until it has been seen free
}

// Open opens the log at path, making it and its parents if need be.
func Open(path string) (*Log, error) {
	f, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("open the audit log %q: %w", path, err)
	}
	return &Log{uid: os.Getuid(), rotateAt: rotateSize, file: f}, nil
}

// Start records that a run is about to begin.
func (l *Log) Start(s *Start) error { return l.append(s.encode()) }

// End records how a run turned out, under the uid of this process.
func (l *Log) End(e *End) error { return l.append(e.encode(l.uid)) }

// Close releases the file. Later records are refused.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	fd := l.file.fd
	l.file = nil
	return os.NewSyscallError("close the audit log", unix.Close(fd))
}

// append writes a record that has a newline at each end.
func (l *Log) append(record []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	switch {
	case l.file == nil:
		return fmt.Errorf("write the audit log: %w", os.ErrClosed)
	case len(record) > maxRecord:
		err = errors.New("the record is over 64 MiB: pass large input as a file")
	case l.file.regular:
		err = l.appendToFile(record)
	default:
		err = l.appendToStream(record)
	}
	if err != nil {
		return fmt.Errorf("write the audit log %q: %w", l.file.path, err)
	}
	return nil
}

func (l *Log) appendToFile(record []byte) error {
	size, err := l.lockCurrent(int64(len(record)))
	if err != nil {
		return err
	}
	defer l.unlock()
	if size == 0 || size == l.end || endsLine(l.file.fd, size) {
		record = record[1:]
	}
	l.end = 0
	if err := l.write(record); err != nil {
		return err
	}
	l.end = size + int64(len(record))
	return nil
}

func (l *Log) appendToStream(record []byte) error {
	if l.file.pipe {
		l.lock()
		defer l.unlock()
	}
	if !l.torn {
		record = record[1:]
	}
	return l.write(record)
}

// lockCurrent locks the file that the path names now, rotated if it has no room, and returns its size.
func (l *Log) lockCurrent(room int64) (int64, error) {
	for range 100 {
		locked := l.lock()
		var named unix.Stat_t
		if unix.Lstat(l.file.path, &named) == nil && identify(&named) == l.file.id {
			full := named.Size > 0 && named.Size+room > l.rotateAt
			// A log that cannot be rotated grows, which is better than losing the record.
			if !full || !locked || !l.file.ours || rotate(l.file.path) != nil {
				return named.Size, nil
			}
		}
		l.unlock()
		next, err := openFile(l.file.path)
		if err != nil {
			return 0, err
		}
		_ = unix.Close(l.file.fd)
		l.file, l.end = next, 0
	}
	return 0, errors.New("another program keeps replacing it")
}

// lock reports whether it got the file's lock. A holder may be stopped for ever, so it gives up:
// an append is atomic without the lock, which only orders rotation and the mending of a torn line.
func (l *Log) lock() bool {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		err := unix.Flock(l.file.fd, unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) || l.lockStuck || time.Now().After(deadline) {
			l.lockStuck = err != nil
			return err == nil
		}
		time.Sleep(pause)
	}
}

// unlock is explicit, since a child between fork and exec shares the descriptor and closing it would not do.
func (l *Log) unlock() { _ = unix.Flock(l.file.fd, unix.LOCK_UN) }

func endsLine(fd int, size int64) bool {
	var last [1]byte
	_, err := unix.Pread(fd, last[:], size-1)
	return err == nil && last[0] == '\n'
}

func (l *Log) write(data []byte) error {
	for len(data) > 0 {
		piece := data
		if l.file.canStall {
			if err := awaitRoom(l.file.fd); err != nil {
				return err
			}
			piece = data[:min(len(data), pipeBuf)]
		}
		n, err := unix.Write(l.file.fd, piece)
		if errors.Is(err, unix.EINTR) || l.file.canStall && errors.Is(err, unix.EAGAIN) {
			continue
		}
		if err != nil {
			return err
		}
		data = data[n:]
		l.torn = len(data) > 0
	}
	return nil
}

func awaitRoom(fd int) error {
	for deadline := time.Now().Add(2 * patience); time.Now().Before(deadline); {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 100)
		if n > 0 || err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	return errors.New("its reader has stopped reading")
}
