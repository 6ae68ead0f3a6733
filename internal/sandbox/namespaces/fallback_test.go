package namespaces

import (
	"strings"
	"testing"
	"time"
)

const statAfterName = ") R 1 2 2 0 -1 4194304 80 0 0 0 1 20 300 4000 20 0 1 0 5"

// The program chooses its own name, which may look like the fields after it.
func FuzzCPUTime(f *testing.F) {
	for _, name := range []string{"python3", "", "a) R 0 0 0 0 0", ")\n(", strings.Repeat("9 ", 20)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if got := cpuTime("2 (" + name + statAfterName); got != 43210*time.Millisecond {
			t.Errorf("got %v", got)
		}
		cpuTime(name) // a read that was cut short must not panic
	})
}
