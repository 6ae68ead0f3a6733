//go:build lean

package gitpatch

import (
	"errors"
	"strings"
)

// Write fails in the lean build, which leaves out crypto and compress for the sake of its start.
func Write(*strings.Builder, string, Side, Side) error {
	return errors.New("this lean build of gojail makes no patches: build it without -tags lean")
}
