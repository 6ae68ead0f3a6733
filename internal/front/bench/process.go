package bench

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

const (
	runLimit = time.Minute
	// A sandbox that is killed leaves its cgroups, so it gets this long to finish, and as
	// long again after SIGTERM.
	grace = time.Second
)

// A process is a command line to run.
type process struct {
	argv          []string
	dir           string
	env           []string     // these win over ours
	stdin, stdout *os.File     // nil is /dev/null
	processors    *unix.CPUSet // nil is all of ours
	started       func(pid int)
}

// run returns the time from the fork until the process was reaped. Any exit code but 0 is an error.
func (p process) run(ctx context.Context) (time.Duration, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	stderr := os.NewFile(uintptr(fd), "stderr")
	defer stderr.Close()
	// A process group of its own keeps Ctrl-C from it.
	attributes := &os.ProcAttr{
		Dir: p.dir, Env: slices.DeleteFunc(append(slices.Clip(p.env), os.Environ()...), keepsWarm),
		Files: []*os.File{cmp.Or(p.stdin, null), cmp.Or(p.stdout, null), stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	}
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()

	begun := time.Now()
	child, err := p.start(attributes)
	if err != nil {
		return 0, err
	}
	reaped := make(chan struct{})
	defer close(reaped)
	defer context.AfterFunc(ctx, func() { endGroup(child.Pid, reaped) })()
	if p.started != nil {
		p.started(child.Pid)
	}
	state, err := child.Wait()
	took := time.Since(begun)

	switch {
	case err != nil:
		return 0, err
	case ctx.Err() == context.DeadlineExceeded:
		return 0, failure("it did not end within a minute", tail(stderr))
	case !state.Success():
		if !state.Exited() { // perhaps by a Ctrl-C from before it had its group, which has yet to end ctx
			sleep(ctx, grace)
		}
		if ctx.Err() == context.Canceled {
			return 0, ctx.Err()
		}
		return 0, failure(state.String(), tail(stderr))
	}
	return took, ctx.Err()
}

func keepsWarm(pair string) bool { return strings.HasPrefix(pair, pid1.KeepWarmVariable+"=") }

func (p process) start(attributes *os.ProcAttr) (child *os.Process, err error) {
	if p.processors == nil {
		return os.StartProcess(p.argv[0], p.argv, attributes)
	}
	// A child inherits the affinity of the thread that forks it, and this one ends with its goroutine.
	var forking sync.WaitGroup
	forking.Go(func() {
		runtime.LockOSThread()
		err = unix.SchedSetaffinity(0, p.processors)
		if err == nil {
			child, err = os.StartProcess(p.argv[0], p.argv, attributes)
		}
	})
	forking.Wait()
	return child, err
}

func endGroup(leader int, reaped <-chan struct{}) {
	for _, signal := range [...]syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-reaped:
			return
		case <-time.After(grace):
			_ = syscall.Kill(-leader, signal) // it may have just ended
		}
	}
}

func tail(file *os.File) string {
	end := make([]byte, 1024)
	size, _ := file.Seek(0, io.SeekEnd)
	n, _ := file.ReadAt(end, max(0, size-int64(len(end))))
	return string(end[:n])
}
