//go:build !lean

package fullbuild

import (
	"os"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// A child, such as a gojail that bench times, makes its own choice.
func init() { os.Unsetenv(pid1.HandOverVariable) }

// Require has nothing to do in the full build.
func Require() error { return nil }
