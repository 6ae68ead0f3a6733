//go:build !lean

package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
)

// awaitHello gives a boot its time, not counting what QEMU spends waiting for a processor.
func (m *monitor) awaitHello(ctx context.Context) error {
	const perGiB = 500 * time.Millisecond // in which the kernel lists its pages
	heard := make(chan bool, 1)
	go func() {
		hello := make([]byte, len(wire.Hello))
		_, _ = io.ReadFull(m.pipes.Channel, hello)
		heard <- string(hello) == wire.Hello
	}()
	limit := m.backend.pace.boot + time.Duration(m.size.memory>>30)*perGiB
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for spent := time.Duration(0); spent < limit || spent-m.waited() < limit && spent < 10*limit; spent += tick {
		select {
		case isUp := <-heard:
			if isUp {
				return nil
			}
			return m.bootFailure("the guest ended", "try another --kernel; Debian's 6.1 and 6.12 are tested, with QEMU 7.2")
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
	remedy := "try another --kernel"
	if !m.backend.isEmulated {
		remedy = "KVM may not work here, as within many virtual machines; try another --kernel, " + orEmulate
	}
	m.stop()
	return m.bootFailure(fmt.Sprint("the guest was not up after ", limit), remedy)
}

func (m *monitor) waited() (wait time.Duration) {
	for _, t := range m.qemu.Threads() {
		wait += t.Wanted
	}
	return max(wait-m.qemu.Usage().CPU, 0)
}

func (m *monitor) bootFailure(what, remedy string) error {
	cause := errors.New(what + m.lastWords() + ": " + remedy)
	return &sandbox.StepError{Step: sandbox.StepBoot, Object: "from " + m.backend.Kernel, Err: cause}
}

// lastWords ends QEMU, and quotes the line of its output that is most likely to say why the guest has ended.
func (m *monitor) lastWords() string {
	select { // QEMU closes the channel before it exits
	case <-m.ended:
	case <-time.After(time.Second):
	}
	if m.stop() {
		return " (QEMU ran out of memory)"
	}
	if step, ok := errors.AsType[*sandbox.StepError](m.outcome.Err); ok {
		return fmt.Sprintf(" (%s cannot be executed: %v)", m.backend.qemu, step.Err)
	}
	_, _, _ = m.console.Finish(nil)
	said := strings.TrimSpace(string(m.console.Tail()))
	line := regexp.MustCompile(`(?m)(^gojail:|^panic:|^fatal error:|^qemu-system|Kernel panic|Could not access).*`).FindString(said)
	if line == "" {
		line = said[strings.LastIndexByte(said, '\n')+1:]
	}
	if line == "" {
		return ", and printed nothing"
	}
	return fmt.Sprintf(" (%.300s)", strings.TrimSpace(line))
}
