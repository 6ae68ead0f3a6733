package namespaces

import (
	"fmt"
	"testing"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
)

func TestMoreSourcesThanOneMessageCarries(t *testing.T) {
	plan, dir := failurePlans(t)["default"], testenv.Tree(t, map[string]string{"first/": "", "last/file": ""})
	for i := range script.MaxDescriptors + 1 {
		plan.Root.Mounts = append(plan.Root.Mounts, rootfs.Mount{Kind: rootfs.Bind, Source: dir + "/first", Target: fmt.Sprint("/v", i), Private: true})
	}
	plan.Root.Mounts = append(plan.Root.Mounts, rootfs.Mount{Kind: rootfs.Bind, Source: dir + "/last", Target: "/last", Private: true})
	box, err := (&Backend{}).Create(t.Context(), plan)
	testenv.Check(t, err)
	defer box.Close()
	if outcome := startShell(t, box, plan.Limits, "test -e /last/file").Wait(); outcome.End != sandbox.Finished || outcome.Status != 0 {
		t.Errorf("%+v", outcome)
	}
}
