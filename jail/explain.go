package jail

import (
	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/oci"
)

// Explain describes, for a person, the jail that Run would build. It runs nothing, and
// refuses what Run would refuse in the Spec. The text's layout may change.
func Explain(spec Spec) (string, error) { return describe(spec.internal(), (*plan.Planner).Explain) }

// ExplainOCI is Explain as the config.json of an OCI bundle, which needs only an empty
// directory named rootfs beside it. It holds the values of the Spec's variables.
func ExplainOCI(spec Spec) (string, error) {
	return describe(spec.internal(), func(_ *plan.Planner, planned *plan.Plan) (string, error) {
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
	planned, err := planner.Plan(spec.OwnJob())
	if err != nil {
		return "", publicError(err)
	}
	text, err := write(planner, planned)
	return text, publicError(err)
}
