//go:build !lean

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/front/bench"
	"github.com/gojail/gojail/internal/testenv"
)

func TestBenchCommand(t *testing.T) {
	buildOntoPath(t, "-ldflags=-s -w", ".")
	for name, test := range map[string]func(*testing.T){
		"every section": testBenchSections, "warm": testBenchWarm, "scaling": testBenchScaling, "broken peers": testBenchSkipsPeers,
		"kept warm": testBenchKeptWarm, "sessions": testBenchSessions, "judging": testBenchJudging,
		"refusals": testBenchRefusals, "Ctrl-C": testBenchInterrupted,
	} {
		t.Run(name, func(t *testing.T) {
			scratch := t.TempDir()
			t.Setenv("TMPDIR", scratch)
			t.Setenv("XDG_STATE_HOME", scratch)
			t.Setenv("XDG_DATA_HOME", t.TempDir())
			test(t)
			if left, _ := os.ReadDir(scratch); len(left) > 0 {
				t.Errorf("it left %v", left)
			}
		})
	}
}

func benchReport(t *testing.T, args ...string) (report bench.Report) {
	var stderr strings.Builder
	gojail := exec.Command("gojail", append([]string{"bench", "--json"}, args...)...)
	gojail.Stderr = &stderr
	stdout, err := gojail.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%v: %s", err, &stderr)
	}
	testenv.Check(t, json.Unmarshal(stdout, &report))
	return report
}

func testBenchSections(t *testing.T) {
	r := benchReport(t, "--only", "startup,phases,throughput,memory", "--peers", "none", "-n", "12", "-j", "3", "--baseline", "gojail", "--", "sleep", "0.01")
	if len(r.Startup) != 3 || len(r.Throughput) != 3 || len(r.Memory) != 2 || r.Warm != nil || r.Skipped != nil {
		t.Fatalf("%+v", r)
	}
	for i, l := range r.Startup {
		if l.Runs != 12 || len(l.SamplesMS) != 12 || slices.Min(l.SamplesMS) < 10 || l.P50 > l.P95 || l.P95 > l.P99 {
			t.Errorf("12 sleeps of 10 ms: %+v", l)
		}
		if rate := r.Throughput[i]; rate.RunsPerSecond <= 0 || rate.RunsPerSecond > 300 || rate.Runs < 12 || rate.CPUMS < 0 {
			t.Errorf("3 sleeps of 10 ms at a time: %+v", rate)
		}
	}
	if ours := r.Startup[1]; ours.Name != bench.Gojail || ours.GojailRatio != 1 || !strings.Contains(ours.Enforces, "seccomp") {
		t.Errorf("%+v", ours)
	}
	if !slices.ContainsFunc(r.Phases, func(p bench.Phase) bool { return p.Name == "run the program" && p.MS > 0 }) {
		t.Errorf("phases: %+v", r.Phases)
	}
	if own := r.Memory[0]; own.Processes != 2 || own.PeakBytes < 1<<20 {
		t.Errorf("the supervisor and init: %+v", own)
	}
	for _, want := range []string{"sleep 0.01", "p99", "█", "run the program", "3 at a time", "processor ms per run", "MiB", "audit log"} {
		if !strings.Contains(r.Text(), want) {
			t.Errorf("no %q in:\n%s", want, r.Text())
		}
	}
}

func testBenchWarm(t *testing.T) {
	testenv.Heavy(t)
	testenv.Program(t, "python3")
	r := benchReport(t, "--only", "warm", "-n", "1")
	if len(r.Warm) < 2 || len(r.Warm)+len(r.Skipped) != 3 || r.Startup != nil {
		t.Fatalf("want true and Python, and pandas or why not: %+v", r)
	}
	for _, w := range r.Warm {
		if w.Bare.Runs != 1 || w.Ready.Runs != 1 || w.BackToBack.Runs < 2 || w.ReadyRatio <= 0 || !strings.Contains(r.Text(), w.Name) {
			t.Errorf("%+v", w)
		}
	}
}

func testBenchScaling(t *testing.T) {
	testenv.Heavy(t)
	testenv.Program(t, "python3")
	r := benchReport(t, "--only", "scaling", "-n", "3")
	if runtime.NumCPU() < 2 {
		t.Skip(r.Skipped[0].Reason)
	}
	if len(r.Scaling) != 2 || r.Scaling[0].Gain != 1 || r.Scaling[1].Processors != 2 || r.Scaling[1].Jobs != 3 || !strings.Contains(r.Text(), "jobs per second") {
		t.Errorf("%+v", r)
	}
}

func testBenchSkipsPeers(t *testing.T) {
	gojail, err := exec.LookPath("gojail")
	testenv.Check(t, err)
	t.Setenv("PATH", filepath.Dir(gojail)+":"+testenv.Tree(t, map[string]string{"bwrap": "#!/bin/sh\necho not today >&2; exit 1\n"}))
	r := benchReport(t, "--only", "startup", "--peers", "bubblewrap,nsjail", "-n", "1")
	want := []bench.Skipped{{Name: "bubblewrap", Reason: "exit status 1: not today"}, {Name: "nsjail", Reason: "nsjail is not installed"}}
	if !slices.Equal(r.Skipped, want) || len(r.Startup) != 2 {
		t.Errorf("%+v", r)
	}
}

func testBenchRefusals(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "made")
	for args, want := range map[string]string{
		"-- touch " + outside:             "must succeed under gojail",
		"-- no-such-program":              "not found",
		"true":                            "put -- before it",
		"--only statup":                   "did you mean startup",
		"--only=":                         "cannot be empty",
		"--peers docker":                  "choose from bubblewrap",
		"-n 0":                            "--runs cannot be",
		"-n -1":                           "from 1 to",
		"-j 100000":                       "from 1 to 256",
		"--gap soon":                      "not a duration",
		"--image absent:1":                "absent",
		"--baseline /bin/false":           "--baseline needs",
		"--only warm --python /no/python": "--python",
	} {
		gojail := exec.Command("gojail", append([]string{"bench"}, strings.Fields(args)...)...)
		if said, _ := gojail.CombinedOutput(); gojail.ProcessState.ExitCode() != exitFailure || !strings.Contains(string(said), want) {
			t.Errorf("bench %s: %v, want %q in %q", args, gojail.ProcessState, want, said)
		}
	}
	if _, err := os.Stat(outside); err == nil {
		t.Error("a command that fails in the jail was run without one")
	}
}

func testBenchInterrupted(t *testing.T) {
	gojail := exec.CommandContext(t.Context(), "gojail", "bench", "--peers", "none", "-n", "100000")
	terminal := startOnTerminal(t, gojail)
	screen := bufio.NewReader(terminal)
	for bar := ""; !strings.Contains(bar, "% start-up"); {
		var err error
		bar, err = screen.ReadString('\r')
		testenv.Check(t, err)
	}
	_, err := terminal.WriteString("\x03")
	testenv.Check(t, err)
	rest, _ := io.ReadAll(screen) // it ends with EIO
	if _ = gojail.Wait(); gojail.ProcessState.ExitCode() != 130 || !strings.HasSuffix(string(rest), "\x1b[Kgojail: interrupted\r\n") {
		t.Errorf("%v, after %q", gojail.ProcessState, rest)
	}
}

func testBenchKeptWarm(t *testing.T) {
	testenv.Heavy(t)
	testenv.Program(t, "python3")
	r := benchReport(t, "--only", "keep-warm", "-n", "4")
	if k := r.KeptWarm; k == nil || k.Warm.Runs != 4 || k.Cold.Runs != 4 || k.WarmRatio <= 0 || !strings.Contains(r.Text(), "gojail --keep-warm") {
		t.Errorf("got %+v, and skipped %v", k, r.Skipped)
	}
}
func testBenchSessions(t *testing.T) {
	testenv.Heavy(t)
	r := benchReport(t, "--only", "sessions", "-n", "2")
	if len(r.Sessions) != 4 {
		t.Fatalf("got %+v, and skipped %v", r.Sessions, r.Skipped)
	}
	for _, c := range r.Sessions {
		if c.Runs != 2 || c.Other.Runs != 2 || c.Ratio <= 0 || !strings.Contains(r.Text(), c.Name) {
			t.Errorf("%+v", c)
		}
	}
}

func testBenchJudging(t *testing.T) {
	testenv.Heavy(t)
	for _, program := range []string{"python3", "g++", "go"} {
		testenv.Program(t, program)
	}
	r := benchReport(t, "--only", "judging,compilers", "-n", "1")
	if len(r.Judging) != 5 || slices.ContainsFunc(r.Judging, func(c bench.Comparison) bool { return c.Runs != 1 || c.Ratio <= 0 }) {
		t.Errorf("got %+v, and skipped %v", r.Judging, r.Skipped)
	}
}
