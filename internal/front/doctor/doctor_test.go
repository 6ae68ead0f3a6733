package doctor

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// isolate hides the optional parts, and returns the directory for the probes' files.
func isolate(t *testing.T) string {
	scratch := t.TempDir()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	t.Setenv("TMPDIR", scratch)
	return scratch
}

func TestThisHostWorks(t *testing.T) {
	scratch := isolate(t)
	report := Examine(t.Context(), Options{})
	if !report.OK || report.StartMS <= 0 || report.count(Absent) < 4 || report.count(Skipped) != 0 || !strings.Contains(report.Text(), "Jails work") {
		t.Errorf("got\n%s", report.Text())
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestWarmPython(t *testing.T) {
	testenv.Heavy(t)
	testenv.Program(t, "python3")
	e := examination{ctx: t.Context(), run: jail.Run}
	e.first = e.shell(":", jail.Limits{})
	if check := e.warmPython(); check.Status != OK || !strings.Contains(check.Detail, "Python 3.") {
		t.Errorf("%+v", check)
	}
}

func TestMicroVM(t *testing.T) {
	for kernel, want := range map[string]string{testenv.Kernel(t): " booted in ", "/missing": "cannot read --kernel"} {
		e := examination{ctx: t.Context(), run: jail.Run, options: Options{Kernel: kernel, Accel: "tcg"}}
		if check := e.microVM(); check.Status != Warning || !strings.Contains(check.Detail, want) {
			t.Errorf("%+v", check)
		}
	}
}

func TestNoJailStarts(t *testing.T) {
	isolate(t)
	e := examination{ctx: t.Context(), run: func(context.Context, jail.Spec) (jail.Result, error) {
		err := &jail.SetupError{Step: "create a user namespace", Err: unix.EPERM, Hints: []string{"ask nicely"}}
		return jail.ResultOf(err), err
	}}
	report := e.examine()
	if text := report.Text(); report.OK || report.count(Failed) != 1 || report.count(Skipped) == 0 ||
		!strings.Contains(text, "remedy: ask nicely") || !strings.Contains(text, "do not work") {
		t.Errorf("got\n%s", text)
	}
}

func TestProbesNoticeThatThereIsNoJail(t *testing.T) {
	e := examination{ctx: t.Context(), run: func(ctx context.Context, spec jail.Spec) (jail.Result, error) {
		out, err := exec.CommandContext(ctx, spec.Command[0], spec.Command[1:]...).Output()
		testenv.Check(t, err)
		return jail.Result{Status: jail.StatusExited, Stdout: string(out)}, nil
	}}
	for _, probe := range []func() Check{e.namespaces, e.root, e.privileges, e.seccomp, e.pids} {
		if check := probe(); check.Status != Failed {
			t.Errorf("%+v", check)
		}
	}
}

func TestProbesNoticeAMissingWall(t *testing.T) {
	isolate(t)
	for name, c := range map[string]struct {
		probe  func(*examination) Check
		weaken func(*jail.Spec)
	}{
		"memory":  {(*examination).memory, func(s *jail.Spec) { s.Limits.Memory = 0 }},
		"timeout": {(*examination).timeout, func(s *jail.Spec) { s.Limits.Timeout = 0 }},
		"seccomp": {(*examination).seccomp, func(s *jail.Spec) { s.Seccomp.Profile = []byte(`{"defaultAction": "SCMP_ACT_ALLOW"}`) }},
		"cow":     {(*examination).copyOnWriteVolume, func(s *jail.Spec) { s.Volumes[0].Mode = jail.ReadWrite }},
		"rw":      {(*examination).writableVolume, func(s *jail.Spec) { s.Volumes[0].Mode = jail.CopyOnWrite }},
	} {
		t.Run(name, func(t *testing.T) {
			e := examination{ctx: t.Context(), run: func(ctx context.Context, spec jail.Spec) (jail.Result, error) {
				c.weaken(&spec)
				spec.Command[2] = strings.Replace(spec.Command[2], "sleep 5", "sleep 0.2", 1)
				return jail.Run(ctx, spec)
			}}
			if check := c.probe(&e); check.Status == Warning {
				t.Skip(check.Detail)
			} else if check.Status != Failed || strings.Contains(check.Detail, "the probe exited") {
				t.Errorf("%+v", check)
			}
		})
	}
}

func TestCPUProbeNoticesAnUnthrottledLoop(t *testing.T) {
	e := examination{ctx: t.Context(), run: func(context.Context, jail.Spec) (jail.Result, error) {
		return jail.Result{Status: jail.StatusTimeout, Usage: jail.Usage{SetupMS: 5, WallMS: 500, CPUMS: 490}}, nil
	}}
	if check := e.cpu(); check.Status != Failed {
		t.Errorf("%+v", check)
	}
}
