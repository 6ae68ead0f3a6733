package policy

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

func example(t *testing.T, name string) *Engine {
	testenv.Program(t, "opa")
	return open(t, "../../../examples/policies/"+name+".rego")
}

func TestExamplesSuitOldAndNewOPA(t *testing.T) {
	opa := testenv.Program(t, "opa")
	files, _ := filepath.Glob("../../../examples/policies/*.rego")
	for _, block := range strings.Split(testenv.Content(t, "../../../docs/policy.md"), "```rego\n")[1:] {
		snippet, _, _ := strings.Cut(block, "```")
		path := t.TempDir() + "/snippet.rego"
		testenv.Check(t, os.WriteFile(path, []byte(snippet), 0o600))
		files = append(files, path)
	}
	for _, file := range files {
		for _, dialect := range []string{"--v0-compatible", "--strict"} {
			if said, err := exec.CommandContext(t.Context(), opa, "check", dialect, file).CombinedOutput(); err != nil {
				t.Errorf("%s %s: %s", file, dialect, said)
			}
		}
	}
}

func TestAgentLimits(t *testing.T) {
	engine := example(t, "agent-limits")
	run := func(name string, memory, timeout int64) Input {
		input := agent(name)
		input.Limits = Limits{MemoryBytes: memory, Pids: 64, CPUs: 1, TimeoutMS: timeout}
		return input
	}
	expect(t, engine, run("assistant", 256<<20, 10_000), "true []")
	expect(t, engine, run("analyst", 1<<30, 10_000), "true []")
	expect(t, engine, run("assistant", 1<<30, 10_000), "false [assistant may have memory_bytes up to 268435456]")
	expect(t, engine, run("analyst", 1<<30, 0), "false [analyst may have timeout_ms up to 300000]")
	expect(t, engine, run("other", 1, 1), `false [agent "other" is unknown`)
	expect(t, engine, Input{}, `false [agent "" is unknown`)
}

func TestNoWritableVolumes(t *testing.T) {
	engine := example(t, "no-writable-volumes")
	expect(t, engine, Input{}, "true []")
	expect(t, engine, Input{Volumes: []Volume{{"/a", "/a", "ro"}, {"/b", "/b", "cow"}}}, "true []")
	expect(t, engine, Input{Volumes: []Volume{{"/a", "/a", "ro"}, {"/b", "/c", "rw"}}}, "false [/b is writable")
}

func TestNoNetworkAfterDenials(t *testing.T) {
	engine := example(t, "no-network-after-denials")
	after := func(action string, current int, runs ...PastRun) Input {
		return Input{Action: action, Labels: agent("a").Labels, History: History{runs, current}}
	}
	past := func(name, status string, denied int, age time.Duration) PastRun {
		return PastRun{time.Now().Add(-age), status, agent(name).Labels, denied, 1}
	}
	expect(t, engine, Input{Action: "connect"}, "true []")
	expect(t, engine, after("connect", 2), "true []")
	expect(t, engine, after("connect", 3), "false [no network after 3 denials")
	engine.timeout = testenv.Patience()
	fullest := slices.Repeat([]PastRun{past("a", "denied", 0, 0)}, 10_000)
	if decision, err := engine.Decide(t.Context(), after("run", 0, fullest...)); !decision.Allow {
		t.Errorf("with a full history: %v, %v", decision, err)
	}
	merged := past("a", "denied", 0, 0)
	merged.Count = 3
	expect(t, engine, after("connect", 0, merged), "false [no network after 3 denials")
	expect(t, engine, after("run", 3), "true []")
	expect(t, engine, after("connect", 1, past("a", "denied", 0, 0), past("a", "exited", 1, time.Minute)), "false [no network after 3")
	expect(t, engine, after("connect", 0, past("b", "exited", 9, 0), past("a", "exited", 9, 2*time.Hour)), "true []")
}
