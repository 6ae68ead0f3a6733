package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/gojail/gojail/internal/front/catch"
	"github.com/gojail/gojail/internal/front/resultjson"
	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/pool"
	"github.com/gojail/gojail/internal/sysfile"
	"github.com/gojail/gojail/jail"
)

// A call is a request as the helper has it, with its caller's streams and signals.
type call struct {
	request
	conn     *net.UnixConn
	streams  [3]*os.File
	ctx      context.Context
	cancel   context.CancelCauseFunc
	started  chan catch.Signaler
	warnings []string
}

// receive closes the connection if it fails.
func receive(conn *net.UnixConn) (*call, error) {
	c := &call{conn: conn, started: make(chan catch.Signaler, 1)}
	_, _ = conn.Write([]byte{version}) // if that fails, so does the read
	_, descriptors, err := helper.Receive(conn, make([]byte, 1))
	decoder := json.NewDecoder(conn)
	if err == nil {
		err = decoder.Decode(&c.request)
	}
	if err != nil || len(descriptors) != len(c.streams) {
		sysfile.Close(descriptors...)
		return nil, errors.Join(errors.New("no request has come"), err, conn.Close())
	}
	for i, name := range [...]string{"stdin", "stdout", "stderr"} {
		c.streams[i] = os.NewFile(uintptr(descriptors[i]), name)
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	signals := io.MultiReader(decoder.Buffered(), conn)
	go catch.Forward(func() syscall.Signal {
		var number [1]byte
		_, _ = io.ReadFull(signals, number[:]) // which leaves 0 once the caller has gone
		return syscall.Signal(number[0])
	}, c.started, c.cancel)
	return c, nil
}

func (c *call) start(session *jail.Session) (*jail.Process, error) {
	spec := &c.Spec
	job := jail.Job{
		Command: convert[string](c.Args), Code: string(c.Code), Language: spec.Language, Env: convert[string](c.Env),
		Dir: spec.Dir, Labels: spec.Labels, Limits: spec.Limits, Diff: spec.Diff,
		Session: c.Name, // for the policy and the audit log
	}
	if !c.AsJSON {
		job.Stdout, job.Stderr = c.streams[1], c.streams[2]
		if c.MergesItsStderr {
			job.Stderr = job.Stdout
		}
	}
	var stdin io.Reader
	if c.HasStdin {
		stdin = c.streams[0]
	}
	return session.Start(pool.Attach(c.ctx, stdin), job)
}

func (c *call) finish(process *jail.Process) {
	c.started <- process
	c.tell(reply{Ports: process.Ports()})
	result, _ := process.Wait()
	c.answer(result)
}

// answer ends the call.
func (c *call) answer(result jail.Result) {
	defer c.conn.Close()
	defer result.Close()
	c.tell(reply{HasEnded: true})
	result.Warnings = append(result.Warnings, c.warnings...)
	rest := result
	if c.AsJSON {
		if err := resultjson.Write(c.streams[1], &result, &result); err != nil {
			rest = jail.ResultOf(fmt.Errorf("cannot write the result: %w", err))
		}
	}
	for _, stream := range c.streams { // first, since someone may be waiting for the end of one
		_ = stream.Close()
	}
	if rest.Status != jail.StatusCompileError { // a program's has gone to its stream
		rest.Stderr = ""
	}
	c.tell(reply{Dir: c.Spec.Dir, Result: &jail.Result{
		Status: rest.Status, ExitCode: rest.ExitCode, Message: rest.Message, Hints: rest.Hints, Warnings: rest.Warnings,
		Stderr: rest.Stderr, Value: rest.Value, Patches: rest.Patches,
	}})
}

func (c *call) tell(message reply) {
	_ = json.NewEncoder(c.conn).Encode(message) // a caller that has gone cancels its step
}
