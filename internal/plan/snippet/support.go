package snippet

import (
	_ "embed" // for the sources

	"github.com/gojail/gojail/internal/judge/pyjudge"
)

// SupportDir holds the Support files in a jail that runs snippets.
const SupportDir = "/etc/gojail/snippet"

var (
	//go:embed support/sitecustomize.py
	startSource string
	//go:embed support/bursts.py
	burstsSource string
	//go:embed support/workdir.cjs
	workdirSource string

	// PlotsSource saves matplotlib's figures. A session has it too.
	//go:embed support/plots.py
	PlotsSource string
)

// Support returns the names and sources of what runs ahead of a snippet, in its own interpreter.
func Support() [][2]string {
	return [][2]string{
		{"sitecustomize.py", startSource}, {"bursts.py", burstsSource}, {"plots.py", PlotsSource},
		{"workdir.cjs", workdirSource}, {pyjudge.File, pyjudge.Source()},
	}
}
