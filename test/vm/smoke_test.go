package vm

import (
	"testing"

	"github.com/gojail/gojail/internal/front/doctor"
	"github.com/gojail/gojail/jail"
)

// TestSmoke needs only BusyBox, so it also runs on arm64. gojail-plain is linked without the
// entry point that skips Go's runtime, as a program that embeds package jail is.
func TestSmoke(t *testing.T) {
	needGuest(t)
	t.Run("limits", func(t *testing.T) { asIs.wantLimits(t, "") })
	t.Run("sweep", asIs.wantSweep)
	for _, binary := range []string{"gojail", "gojail-plain"} {
		t.Run(binary, func(t *testing.T) {
			out := asIs.try(t, "echo in | "+binary+" --json -- sh -c 'cat; id -u; ls /proc/1/task; exit 3'")
			if r := decode[jail.Result](t, out); r.Stdout != "in\n65534\n1\n" || r.ExitCode != 3 {
				t.Errorf("want the input, the user and init's one thread: %+v", r)
			}
			out = asIs.try(t, `started=$(mktemp)
				`+binary+` --timeout 60 -- sh -c 'trap "exit 7" TERM; echo; sleep 60 & wait' </dev/null >$started &
				until [ -s $started ]; do kill -0 $!; sleep 0.1; done; kill $!; wait $!`)
			if out.exitCode != 7 {
				t.Errorf("SIGTERM did not reach the program: %+v", out)
			}
			report := decode[doctor.Report](t, asIs.try(t, "PATH=/mnt/bin "+binary+" doctor --json"))
			for _, check := range report.Checks {
				if check.Status != doctor.OK && check.Status != doctor.Absent {
					t.Errorf("%+v", check)
				}
			}
		})
	}
}
