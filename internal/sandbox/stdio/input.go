package stdio

import (
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// An Input is a running copy from the caller to the program.
type Input struct {
	recorder
	sink    *os.File
	stop    int // closing it interrupts a wait for a file
	failure atomic.Pointer[error]
}

// CopyInput reads ahead from source into sink, a non-blocking file, and records the first
// keep bytes. atEnd is called when source has no more.
func CopyInput(sink *os.File, source io.Reader, keep int64, atEnd func()) (*Input, error) {
	in := &Input{recorder: recorder{keep: keep}, sink: sink, stop: -1}
	stopped := -1
	if file, ok := source.(*os.File); ok {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return nil, err
		}
		stopped, in.stop = pipe[0], pipe[1]
		source = interruptible{file, stopped}
	}
	go func() {
		defer sysfile.Close(stopped)
		defer atEnd()
		for buffer := make([]byte, 512); ; {
			n, err := source.Read(buffer)
			in.record(buffer[:n])
			if _, gone := sink.Write(buffer[:n]); gone != nil || errors.Is(err, io.EOF) {
				return
			} else if err != nil {
				in.failure.Store(&err)
				return
			}
			if n == len(buffer) && n < 64<<10 {
				buffer = make([]byte, 64<<10)
			}
		}
	}()
	return in, nil
}

// Finish ends the copy without waiting for a source that has nothing to say. The error is
// the source's.
func (in *Input) Finish() (Transcript, error) {
	sysfile.Close(in.stop)
	in.stop = -1
	if err := in.failure.Load(); err != nil {
		return in.transcript(), *err
	}
	return in.transcript(), nil
}

// interruptible reads a file only once it has data, so that nothing which arrives after the
// run is taken from the caller.
type interruptible struct {
	file    *os.File
	stopped int
}

func (r interruptible) Read(buffer []byte) (int, error) {
	raw, err := r.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	watched := []unix.PollFd{{Events: unix.POLLIN}, {Fd: int32(r.stopped), Events: unix.POLLIN}}
	err = raw.Control(func(fd uintptr) {
		for watched[0].Fd = int32(fd); ; {
			if _, err := unix.Poll(watched, -1); err != unix.EINTR {
				return
			}
		}
	})
	if err != nil || watched[1].Revents != 0 {
		return 0, io.EOF
	}
	n, err := r.file.Read(buffer)
	if errors.Is(err, unix.EBADF) || errors.Is(err, unix.EISDIR) || errors.Is(err, unix.EIO) && IsTerminal(r.file) {
		return n, io.EOF // not meant to be read: nohup opens stdin for writing only
	}
	return n, err
}
