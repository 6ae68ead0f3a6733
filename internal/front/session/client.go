package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/front/catch"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/jail"
)

// A Step is what one command line asks of a session.
type Step struct {
	Name string
	// Spec has the flags, and a program or Diff. Its streams are this process's own, or nil.
	Spec   jail.Spec
	Idle   time.Duration // 0 for the session's, or the default
	AsJSON bool          // the helper prints the Result
	// Started is called once the program runs.
	Started func(ports map[int]int)
	// Dir is the step's working directory, which Run fills in.
	Dir string
}

// Run runs the step. If the error is nil, the helper has printed what AsJSON asks for.
func (s *Step) Run() (jail.Result, error) {
	spec := s.Spec
	hasProgram := len(spec.Command) > 0 || spec.Language != ""
	conn, err := idOf(s.Name).connect(hasProgram)
	if errors.Is(err, errVacant) {
		err = fmt.Errorf("%w: its first step starts it", err)
	}
	if err != nil {
		return s.failure(err)
	}
	defer conn.Close()
	signals, err := catch.Forwarded()
	if err != nil {
		return s.failure(err)
	}
	defer signals.Stop()
	asked := request{
		Name: s.Name, Args: convert[[]byte](spec.Command), Env: convert[[]byte](spec.Env), Code: []byte(spec.Code),
		Idle: s.Idle, AsJSON: s.AsJSON, HasStdin: spec.Stdin != nil, MergesItsStderr: spec.Stderr == spec.Stdout,
	}
	spec.Command, spec.Env, spec.Code, spec.Stdin, spec.Stdout, spec.Stderr, spec.Terminal = nil, nil, "", nil, nil, nil, false
	asked.Spec = withAbsolutePaths(spec)
	if err := send(conn, &asked); err != nil {
		return s.failure(err)
	}
	go func() {
		for {
			_, _ = conn.Write([]byte{byte(signals.Next())}) // if the helper has gone, the next read says so
		}
	}()
	for replies := json.NewDecoder(conn); ; {
		var next reply
		switch err := replies.Decode(&next); {
		case err != nil:
			_ = idOf(s.Name).unmark() // this is the report
			return s.failure(errLost)
		case next.Result != nil:
			s.Dir = next.Dir
			return *next.Result, nil
		case next.HasEnded:
			signals.Stop() // from here on they end gojail, whose reader may have stalled
		default:
			s.Started(next.Ports)
		}
	}
}

func (s *Step) failure(cause error) (jail.Result, error) {
	err := fmt.Errorf("session %.100q: %w", s.Name, cause)
	result := jail.ResultOf(err)
	result.SessionLost = errors.Is(cause, errLost)
	return result, err
}

func send(conn *net.UnixConn, asked *request) error {
	stdin := 0
	// The helper would go on reading a terminal while this process is stopped, and take what is typed for the shell.
	if asked.HasStdin && stdio.IsTerminal(os.Stdin) {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		defer reader.Close()
		stdin = int(reader.Fd())
		go func() {
			defer writer.Close()
			_, _ = io.Copy(writer, os.Stdin)
		}()
	}
	text, err := json.Marshal(asked)
	if err == nil {
		_, _, err = conn.WriteMsgUnix([]byte{version}, unix.UnixRights(stdin, 1, 2), nil)
	}
	if err == nil {
		_, err = conn.Write(text)
	}
	return err
}

// Close returns once nothing is left of a session, and reports whether there was one.
func Close(name string) (existed bool, _ error) {
	conn, err := idOf(name).connect(false)
	if errors.Is(err, errVacant) || errors.Is(err, errLost) {
		return false, nil
	}
	if err == nil {
		defer conn.Close()
		err = send(conn, &request{Name: name, Close: true})
	}
	if err != nil {
		return false, fmt.Errorf("cannot close the session %.100q: %w", name, err)
	}
	_, _ = io.Copy(io.Discard, conn) // which ends with the helper
	_ = idOf(name).unmark()
	return true, nil
}
