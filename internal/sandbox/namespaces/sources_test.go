package namespaces

import (
	"fmt"
	"testing"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
)

func TestMoreSourcesThanOneMessageCarries(t *testing.T) {
	plan, dir := failurePlans(t)["default"], testenv.Tree(t, map[string]string{"first/": "", "last/file": ""})
	for i := range script.MaxDescriptors + 1 {
		plan.Root.Mounts = append(plan.Root.Mounts, rootfs.Mount{Kind: rootfs.Bind, Source: dir + "/first", Target: fmt.Sprint("/v", i), Private: true})
	}
	plan.Root.Mounts = append(plan.Root.Mounts, rootfs.Mount{Kind: rootfs.Bind, Source: dir + "/last", Target: "/last", Private: true})
	pipes, streams, err := stdio.NewPipes(stdio.Options{UID: -1})
	testenv.Check(t, err)
	defer pipes.Close()
	jail, err := (&Backend{}).Prepare(t.Context(), plan, streams)
	testenv.Check(t, err)
	defer jail.Close()
	testenv.Check(t, jail.Launch(t.Context(), &sandbox.Program{
		Paths: []string{"/bin/sh"}, Args: []string{"sh", "-c", "test -e /last/file"}, Dir: "/", Limits: plan.Limits,
	}))
	if outcome := jail.Wait(); outcome.End != sandbox.Finished || outcome.Status != 0 {
		t.Errorf("%+v", outcome)
	}
}
