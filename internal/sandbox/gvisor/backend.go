// Package gvisor is the back end for code that must not talk to the host's kernel.
//
//	supervisor
//	  shell: an ordinary jail of package namespaces, with the plan's mounts and cgroups
//	    runsc, its file server and gVisor's kernel
//	      guest: our init as process 1, which takes its scripts from the supervisor
//	        the program
//
// So runsc has no privilege and sees little more than the program does, everything ends with
// the supervisor, and /tmp is a tmpfs of the host's that outlives the program. shell.go plans
// the outer jail; walls.go lists what init does in the guest.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// A Backend implements sandbox.Backend.
type Backend struct {
	shells  namespaces.Backend
	filter  *seccomp.Filter // of the shells
	runsc   installation
	init    string
	volumes bool
	// What a dynamically linked init needs, or nothing.
	libraries []rootfs.Mount
}

// New returns a back end for plans whose Init is the given binary. volumes says that they
// show files which the host may change during a run.
func New(init string, volumes bool) (b *Backend, err error) {
	b = &Backend{volumes: volumes}
	if b.runsc, err = findRunsc(); err != nil {
		return nil, err
	}
	if b.init, err = filepath.EvalSymlinks(init); err == nil {
		b.init, err = filepath.Abs(b.init)
	}
	if err == nil {
		b.libraries, err = librariesFor(b.init)
	}
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%w; start this program again if it has been replaced", err)
	}
	if err != nil {
		return nil, fmt.Errorf("--isolation gvisor cannot use %s as init: %w", init, err)
	}
	b.filter, err = shellFilter()
	return b, err
}

// Prepare starts gVisor, so that a pool has it booted before a job comes.
func (b *Backend) Prepare(ctx context.Context, plan *sandbox.Plan, streams sandbox.Streams) (sandbox.Jail, error) {
	j := &jail{backend: b, plan: plan}
	err := j.keep(streams)
	if err == nil {
		j.guest, err = b.boot(ctx, plan, plan.Limits, j.streams)
	}
	if err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}
