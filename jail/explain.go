package jail

import (
	"slices"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/oci"
	"github.com/gojail/gojail/rootfs"
)

// Explain describes, for a person, the jail that Run would build. It runs nothing, and
// refuses what Run would refuse in the Spec. The text's layout may change.
func Explain(spec Spec) (string, error) { return describe(spec.internal(), (*plan.Planner).Explain) }

// ExplainOCI is Explain as the config.json of an OCI bundle, which needs only an empty
// directory named rootfs beside it. It holds the values of the Spec's variables.
func ExplainOCI(spec Spec) (string, error) {
	return describe(spec.internal(), func(_ *plan.Planner, planned *plan.Plan) (string, error) {
		isCache := func(m rootfs.Mount) bool { return m.Kind == rootfs.Overlay && !plan.IsCowVolume(m) }
		planned.Box.Root.Mounts = slices.DeleteFunc(planned.Box.Root.Mounts, isCache) // which no config can express
		config, err := oci.Export(planned.Box, &planned.Program)
		return string(config), fault.InSpec(err)
	})
}

func describe(spec plan.Spec, write func(*plan.Planner, *plan.Plan) (string, error)) (string, error) {
	planner, err := plan.New(spec)
	if err != nil {
		return "", publicError(err)
	}
	defer planner.Close()
	job := spec.OwnJob()
	if err := planner.Read(&job); err != nil {
		return "", publicError(err)
	}
	planned, err := planner.Plan(job)
	if err != nil {
		return "", publicError(err)
	}
	text, err := write(planner, planned)
	return text, publicError(err)
}
