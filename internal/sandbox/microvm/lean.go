//go:build lean

package microvm

import (
	"errors"

	"github.com/gojail/gojail/internal/sandbox"
)

// New fails in the lean build, which leaves out the decompressors and gob for the sake of its start.
func New(Options) (sandbox.Backend, string, error) {
	return nil, "", errors.New("this lean build of gojail has no microVM: build it without -tags lean")
}
