package suggest

import (
	"strings"
	"testing"
)

func TestClosest(t *testing.T) {
	known := []string{"memory", "pids-limit", "cpus", "cpu-time", "timeout", "env", "env-file", "allow-host", "v"}
	for word, want := range map[string]string{
		"memroy": "memory", "MEMORY": "memory", "mem": "memory", "memory-limit": "memory",
		"pids": "pids-limit", "pid_limit": "pids-limit", "cpu": "cpus", "cputime": "cpu-time",
		"evn": "env", "envfile": "env-file", "host": "allow-host", "allowed-hosts": "allow-host",
		"": "", "x": "", "banana": "", strings.Repeat("z", 1<<20): "",
	} {
		if got := Closest(word, known); got != want {
			t.Errorf("Closest(%.20q) = %q, want %q", word, got, want)
		}
	}
}
