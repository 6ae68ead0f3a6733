// Package microvm is the back end for tenants who may attack each other.
//
//	supervisor
//	  outer box: an ordinary one of package namespaces, with QEMU and what the plan shows of the host
//	    guest kernel, which gets those files over 9p
//	      init: gojail (package guest)
//	        the plan's own box, and the program
//
// The guest enforces the limits as any host would. But it may have been taken over, so the supervisor
// keeps the deadline too (watch.go), bounds its memory (monitor.go) and checks all that it says.
package microvm

import (
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

// Options are what all boxes of a back end share.
type Options struct {
	Kernel, Accel string // as the flags
	Init          string
	Filter        seccomp.Options
	Volumes       []rootfs.Mount // the caller's, in which the host's changes must show
}
