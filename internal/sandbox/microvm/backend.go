//go:build !lean

package microvm

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/boot"
	_ "github.com/gojail/gojail/internal/sandbox/microvm/guest" // which makes this binary a guest's init
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/toolcache"
	"github.com/gojail/gojail/seccomp"
)

type backend struct {
	Options
	outer      namespaces.Backend
	filter     *seccomp.Filter // of the outer boxes
	qemu       string
	isEmulated bool
	pace       pace
	booting    chan struct{} // so that a pool's first guest is not held up by all its later ones

	mutex sync.Mutex
	files *boot.Files
}

// New says what is missing, and boots nothing. The caller closes the back end.
func New(o Options) (_ sandbox.Backend, description string, err error) {
	b := &backend{Options: o, isEmulated: o.Accel == "tcg", booting: make(chan struct{}, runtime.NumCPU())}
	switch {
	case runtime.GOARCH != "amd64":
		return nil, "", errors.New("--isolation microvm needs an amd64 host: use --isolation gvisor")
	case o.Accel != "" && o.Accel != "kvm" && !b.isEmulated:
		return nil, "", fmt.Errorf("--accel %.60q is unknown: use kvm or tcg", o.Accel)
	}
	var missing [3]error // all at once, so that they can be installed together
	b.qemu, missing[0] = findQEMU()
	b.Kernel, missing[1] = boot.FindKernel(o.Kernel)
	engine := "emulation"
	if b.pace = paceOf(b.isEmulated); !b.isEmulated {
		engine, missing[2] = "KVM", checkKVM()
	}
	if err := errors.Join(missing[:]...); err != nil {
		return nil, "", errors.New(strings.ReplaceAll(err.Error(), "\n--isolation microvm", ". It also"))
	}
	if b.filter, err = seccomp.New(seccomp.Options{NoSetID: o.Filter.NoSetID}); err != nil {
		return nil, "", err
	}
	return b, fmt.Sprintf("a microVM (%s, by %s under %s)", b.Kernel, b.qemu, engine), nil
}

// Anticipate does nothing: the boot dwarfs the planning.
func (*backend) Anticipate(context.Context, *sandbox.Plan) (cancel func()) { return func() {} }

// Borrow has nothing to take: no box of this back end's is ever lent.
func (*backend) Borrow(*sandbox.Plan, sandbox.Loan) (sandbox.Box, error) {
	return nil, errors.ErrUnsupported
}

// Create returns a box that is ready, so that a pool has it booted before a job comes.
func (b *backend) Create(ctx context.Context, plan *sandbox.Plan) (sandbox.Box, error) {
	if !plan.Lasting { // a session is never a spare, and does not queue behind them
		select {
		case b.booting <- struct{}{}:
			defer func() { <-b.booting }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	files, err := b.bootFiles(ctx)
	if err != nil {
		return nil, &sandbox.StepError{Step: sandbox.StepBoot, Err: err}
	}
	shown := b.export(&plan.Root)
	m, err := b.startMonitor(ctx, plan, shown, files)
	if err != nil {
		return nil, err
	}
	if err := m.awaitHello(ctx); err != nil {
		m.close()
		return nil, err
	}
	box := newBox(plan, m, m.pipes.Channel, b.pace)
	if err := box.create(ctx, shown, b.Filter); err != nil {
		box.Close()
		return nil, err
	}
	return box, nil
}

func (b *backend) bootFiles(ctx context.Context) (_ *boot.Files, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.files == nil {
		b.files, err = boot.Prepare(ctx, b.Kernel, b.Init, toolcache.Own())
	}
	return b.files, err
}

func (b *backend) Close() error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.files.Close()
	return nil
}
