//go:build !lean

package policy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	directoryPrefix = "gojail-opa-"
	socketName      = "opa.sock"
)

// server is a private OPA. It binds a Unix socket in a directory that only we can enter.
// Once we hold that socket's inode, both are removed: nobody else has a path to it, and
// nothing is left on disk however we end.
type server struct {
	process *exec.Cmd
	exited  chan struct{}
	socket  *os.File // O_PATH
	stderr  firstBytes
}

func startServer(ctx context.Context, program string) (*server, error) {
	removeAbandoned()
	path, err := os.MkdirTemp("", directoryPrefix)
	if err != nil {
		return nil, fmt.Errorf("make a directory for OPA's socket (TMPDIR says where): %w", err)
	}
	defer os.RemoveAll(path)
	directory, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer directory.Close()

	// The directory goes by descriptor, since a socket's path may have only 107 bytes.
	s := &server{exited: make(chan struct{})}
	// Old versions deprecate --skip-version-check and new ones --disable-telemetry. All obey the former.
	s.process = exec.Command(program, "run", "--server", "--addr=unix:///proc/self/fd/3/"+socketName,
		"--skip-version-check", "--log-level=error")
	s.process.ExtraFiles = []*os.File{directory}
	// OPA takes flags from such variables, and one could open another listener.
	s.process.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OPA_") })
	s.process.Stderr = &s.stderr
	s.process.WaitDelay = time.Second
	// In a session of its own, since Ctrl-C is for the jailed program.
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	if err := s.start(); err != nil {
		return nil, fmt.Errorf("start opa: %w", err)
	}
	if err := s.awaitSocket(ctx, filepath.Join(path, socketName)); err != nil {
		s.Close()
		return nil, err
	}
	// OPA still needs the path after it listens, for a chmod. It is done with it once it answers.
	if err := s.health(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("opa did not start: %w", err)
	}
	return s, nil
}

func (s *server) call(ctx context.Context, method, path string, body []byte) error {
	_, err := client{dial: s.Dial}.call(ctx, method, path, "text/plain", body)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *server) health(ctx context.Context) error {
	return s.call(ctx, http.MethodGet, "/health", nil)
}

func (s *server) start() error {
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the starting thread ends, so keep this one for as long as OPA lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(s.exited)
		err := s.process.Start()
		started <- err
		if err == nil {
			_ = s.process.Wait()
		}
	}()
	return <-started
}

func (s *server) awaitSocket(ctx context.Context, path string) error {
	for {
		if s.socket == nil {
			s.socket, _ = os.OpenFile(path, unix.O_PATH, 0) // nil until OPA has bound it
		}
		if s.socket != nil {
			if conn, err := s.Dial(ctx); err == nil {
				return conn.Close()
			}
		}
		select {
		case <-s.exited:
			return s.exitError()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Millisecond):
		}
	}
}

func (s *server) exitError() error {
	return fmt.Errorf("opa ended (%v) %s", s.process.ProcessState, oneLine(strings.TrimSpace(string(s.stderr))))
}

func (s *server) Dial(ctx context.Context) (conn net.Conn, err error) {
	select {
	case <-s.exited:
		return nil, s.exitError()
	default:
	}
	held, err := s.socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	// Control keeps a concurrent Close from freeing the number for another file.
	closed := held.Control(func(fd uintptr) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", "/proc/self/fd/"+strconv.Itoa(int(fd)))
	})
	return conn, errors.Join(closed, err)
}

func (s *server) Close() {
	_ = s.process.Process.Kill()
	<-s.exited
	s.socket.Close()
}

// removeAbandoned removes the directories of our user's gojails that were killed while OPA was starting.
func removeAbandoned() {
	paths, _ := filepath.Glob(filepath.Join(os.TempDir(), directoryPrefix+"*"))
	for _, path := range paths {
		info, err := os.Lstat(path)
		ours := err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
		if ours && time.Since(info.ModTime()) > 3*openTimeout {
			os.Remove(filepath.Join(path, socketName))
			os.Remove(path)
		}
	}
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 2*maxText-len(*b))]...)
	return len(p), nil
}
