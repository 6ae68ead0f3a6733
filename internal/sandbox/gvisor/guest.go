package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// A guest is one running gVisor, in its shell.
type guest struct {
	shell   sandbox.Jail
	ended   chan struct{}   // closed when nothing is left in the shell
	outcome sandbox.Outcome // the shell's, from then on

	control    socket // package pid1's; it is runsc's stdin
	signaller  socket
	complaints socket // runsc's stdout and stderr, which the program never has
	runscDir   string // on the host

	script   *script.Script
	deadline script.FD
	pid      int // the program's, in the guest; 0 until it is ready
}

// boot returns while gVisor is still starting.
func (b *Backend) boot(ctx context.Context, plan *sandbox.Plan, limits sandbox.Limits, streams []int) (_ *guest, err error) {
	g := &guest{script: script.New(), runscDir: b.runsc.dir}
	control, signaller, complaints := -1, -1, -1
	defer func() {
		if sysfile.Close(control, signaller, complaints); err != nil {
			g.close()
		}
	}()
	if g.control, control, err = newSocket("control socket"); err != nil {
		return nil, err
	}
	if g.signaller, signaller, err = newSocket("socket for signals"); err != nil {
		return nil, err
	}
	if g.complaints, complaints, err = newSocket("socket for runsc's errors"); err != nil {
		return nil, err
	}
	// Both scripts are small enough to wait in the socket.
	g.deadline = writeInit(g.script)
	if err = g.control.send(g.script.Flush(), signaller); err != nil {
		return nil, err
	}
	writeConfinement(g.script, plan, len(streams), g.deadline)
	if err = g.control.send(g.script.Flush(), streams...); err != nil {
		return nil, err
	}

	outer := b.shellPlan(plan, limits)
	if g.shell, err = b.shells.Prepare(ctx, outer, sandbox.Streams{Stdin: control, Stdout: complaints, Stderr: complaints, Channel: -1}); err != nil {
		return nil, err
	}
	if err = g.shell.Launch(ctx, b.runscProgram(outer.Limits)); err != nil {
		return nil, err
	}
	g.ended = make(chan struct{})
	go func() {
		defer close(g.ended)
		g.outcome = g.shell.Wait()
	}()
	return g, nil
}

// next returns init's next report. A Failed one is returned as an error.
func (g *guest) next() (pid1.Report, error) {
	var reports [1]pid1.Report
	err := g.control.receive(script.Bytes(reports[:]...))
	report := reports[0]
	if err != nil || report.Kind != pid1.Failed {
		return report, err
	}
	step := &sandbox.StepError{Err: errors.New("it did not fit, or gVisor gave an unexpected answer")}
	if step.Step, step.Object = g.script.StepName(report.Step); report.Value != 0 {
		step.Err = syscall.Errno(report.Value)
	}
	return report, step
}

func (g *guest) expect(kind uint32) (pid1.Report, error) {
	report, err := g.next()
	if err == nil && report.Kind != kind {
		err = sandbox.ErrLost
	}
	return report, err
}

func (g *guest) awaitReady() (err error) {
	if g.pid != 0 {
		return nil
	}
	var number [pidLength]byte
	if _, err = g.expect(pid1.Ready); err == nil {
		err = g.control.receive(number[:])
	}
	if err == nil {
		g.pid, err = strconv.Atoi(unix.ByteSliceToString(number[:]))
	}
	return err
}

// stop ends whatever runs in the shell, and returns the shell's outcome.
func (g *guest) stop(end sandbox.End) sandbox.Outcome {
	g.shell.Kill(end)
	<-g.ended
	return g.outcome
}

// explainLoss says why init went silent.
func (g *guest) explainLoss() error {
	const lastWords, maxLength = time.Second, 1000
	select { // runsc closes the socket before it says why
	case <-g.ended:
	case <-time.After(lastWords):
	}
	outcome := g.stop(sandbox.Failed)
	if outcome.End == sandbox.OutOfMemory {
		return sandbox.ErrOutOfMemory
	}
	if step, ok := errors.AsType[*sandbox.StepError](outcome.Err); ok {
		return fmt.Errorf("runsc cannot be executed: %w", step.Err)
	}
	_ = g.complaints.SetReadDeadline(time.Now().Add(lastWords))
	said, _ := io.ReadAll(io.LimitReader(g.complaints, maxLength))
	if line, _, _ := strings.Cut(strings.TrimSpace(string(said)), "\n"); line != "" {
		line = strings.ReplaceAll(line, bundle+sidecars, g.runscDir+sidecars)
		return fmt.Errorf("%w: runsc says: %s", sandbox.ErrLost, line)
	}
	return sandbox.ErrLost
}

func (g *guest) close() {
	if g.ended != nil {
		g.stop(sandbox.Canceled)
	}
	if g.shell != nil {
		g.shell.Close()
	}
	for _, s := range [...]socket{g.control, g.signaller, g.complaints} {
		_ = s.Close() // a nil one only returns an error
	}
}
