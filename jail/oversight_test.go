package jail_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

type auditRecord map[string]json.RawMessage

func auditRecords(t *testing.T, log string, count int) (records []auditRecord) {
	t.Helper()
	for line := range strings.Lines(testenv.Content(t, log)) {
		var record auditRecord
		testenv.Check(t, json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	if len(records) != count {
		t.Fatalf("want %d records, got\n%s", count, testenv.Content(t, log))
	}
	return records
}

// want checks that each field's JSON has the text in it.
func (r auditRecord) want(t *testing.T, fields map[string]string) {
	t.Helper()
	for name, text := range fields {
		if !strings.Contains(string(r[name]), text) {
			t.Errorf("want %s in the record's %s: %.300s", text, name, r[name])
		}
	}
}

func policyFile(t *testing.T, rules string) string {
	testenv.Heavy(t)
	testenv.Program(t, "opa")
	return testenv.Tree(t, map[string]string{"policy.rego": "package gojail\n" + rules}) + "/policy.rego"
}

func TestAuditRecordsTheRun(t *testing.T) {
	t.Parallel()
	log, data := t.TempDir()+"/log", t.TempDir()
	stdin, typed := newPipe(t)
	process := mustStart(t, jail.Spec{
		Command: shell("cat; head -c 100000 /dev/zero >&2; touch out/made; exit 3"), Stdin: stdin, Stderr: &liveOutput{}, Audit: log,
		Env: []string{"TOKEN=hunter2"}, Labels: map[string]string{"agent": "a"}, Volumes: volume(data, "/data", ""), Limits: jail.Limits{Pids: 9},
	})
	auditRecords(t, log, 1)[0].want(t, map[string]string{
		"event": "start", "command": "exit 3", "env_names": `["TOKEN"]`, "labels": `"agent":"a"`, "limits": `"pids":9`,
		"mounts": fmt.Sprintf(`{"host":%q,"jail":"/data","mode":"ro"}`, data), "caller": fmt.Sprint(`"uid":`, os.Getuid()),
	})
	_, _ = typed.WriteString("typed")
	typed.Close()
	result := mustWait(t, process)
	auditRecords(t, log, 2)[1].want(t, map[string]string{
		"event": "end", "run_id": result.RunID, "status": "exited", "exit_code": "3", "stdin": "typed", "stdout": "typed",
		"stderr_length": "100000", "stderr_truncated": "true", "files": "made",
	})
	info, err := os.Stat(log)
	if testenv.Check(t, err); info.Mode() != 0o600 || strings.Contains(testenv.Content(t, log), "hunter2") {
		t.Errorf("the log's mode is %v, or it has a variable's value", info.Mode())
	}
}

func TestAuditRecordsRunsThatNeverStarted(t *testing.T) {
	t.Parallel()
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx  context.Context
		spec jail.Spec
	}{
		{t.Context(), jail.Spec{Command: []string{"no-such-program"}}},
		{t.Context(), jail.Spec{Command: []string{"true"}, Dir: "/etc/passwd"}},
		{gone, jail.Spec{Command: []string{"true"}}},
	} {
		c.spec.Audit = t.TempDir() + "/log"
		result, _ := jail.Run(c.ctx, patient(c.spec))
		auditRecords(t, c.spec.Audit, 2)[1].want(t, map[string]string{"run_id": result.RunID, "status": string(result.Status), "message": result.Message})
	}
}

func TestAuditOnlyWhenAsked(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	if mustRun(t, jail.Spec{Command: []string{"true"}}); pathExists(state, "gojail") {
		t.Error("the library wrote a log unasked")
	}
	mustRun(t, jail.Spec{Command: []string{"true"}, Audit: jail.DefaultAudit})
	auditRecords(t, state+"/gojail/audit.jsonl", 2)
}

func TestAuditLogIsOutOfReach(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"work/logs/": "", "alias": "-> work/logs", "log-link": "-> work/logs/log", "work/logs/log": ""})
	writable := volume(dir+"/work", "/work", jail.ReadWrite)
	for name, spec := range map[string]jail.Spec{
		"in a volume":    {Volumes: writable, Audit: dir + "/work/new/log"},
		"through a link": {Volumes: writable, Audit: dir + "/alias/log"},
		"as a link":      {Volumes: writable, Audit: dir + "/log-link"},
		"as the volume":  {Volumes: volume(dir+"/work/logs/log", "/log", jail.ReadWrite), Audit: dir + "/alias/log"},
	} {
		t.Run(name, func(t *testing.T) {
			spec.Command = []string{"true"}
			_, err := jail.Run(t.Context(), patient(spec))
			_ = wantError[*jail.SpecError](t, err, "audit log")
		})
	}
}

func TestOutputSparesTheAuditLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	result := mustRun(t, jail.Spec{OutputDir: dir, Audit: dir + "/logs/log", Command: shell("mkdir out/logs; touch out/logs/log out/logs/log.1 out/logs/other")})
	if auditRecords(t, dir+"/logs/log", 2); pathExists(dir, "logs/log.1") || !pathExists(dir, "logs/other") || !mentions(result.Warnings, "audit log") {
		t.Error(describe(result))
	}
}

func TestPolicyDecidesOnTheRun(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	spec := jail.Spec{
		Command: []string{"echo", "ran"}, Labels: map[string]string{"agent": "a"}, Volumes: volume(data, "/data", ""), Audit: t.TempDir() + "/log",
		Policy: policyFile(t, fmt.Sprintf(`
default allow := false
allow if {
	[input.action, input.command, input.labels.agent, input.uid] == ["run", ["echo", "ran"], "a", %d]
	[input.limits.memory_bytes, input.volumes] == [268435456, [{"host": %q, "jail": "/data", "mode": "ro"}]]
	count(input.history.runs) == 0
}
reasons contains sprintf("the last run %%s", [input.history.runs[0].status])
`, os.Getuid(), data)),
	}
	wantOutput(t, mustRun(t, spec), "ran\n")
	result, err := jail.Run(t.Context(), spec)
	_ = wantError[*jail.DeniedError](t, err, "the last run exited")
	if wantEnd(t, result, jail.StatusDenied, 126); result.Stdout != "" {
		t.Error("the program ran")
	}
	auditRecords(t, spec.Audit, 4)[3].want(t, map[string]string{"status": "denied", "decisions": "the last run exited"})
}

func TestPolicyDecidesOnEachConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.spec.Audit = t.TempDir() + "/log"
	s.spec.Policy = policyFile(t, `
default allow := false
allow if input.action == "run"
allow if [input.host, input.history.current_denied_connections] == ["api.ok.test", 0]
`)
	coldRoute.probe(t, s.spec, fetchPrelude+`same([fetch("api"), fetch("other"), fetch("api")], ["pong", "refused", "refused"])`)
	auditRecords(t, s.spec.Audit, 2)[1].want(t, map[string]string{"decisions": `"connect"`, "denied_connections": "2", "connections": "other.ok.test"})
	if s.hits.Load() != 1 {
		t.Errorf("%d requests arrived", s.hits.Load())
	}
}

func TestHarmlessRunsWashNoDenialOut(t *testing.T) {
	t.Parallel()
	policy := policyFile(t, `
allow if input.command != ["denied"]
listed := count([r | some r in input.history.runs; r.labels.agent == "a"])
reasons contains sprintf("%d before, %d listed", [input.history.denials, listed])`)
	for _, log := range []string{t.TempDir() + "/log", "", os.DevNull} {
		pool := openPool(t, jail.Spec{Policy: policy, Audit: log}, jail.PoolOptions{Jobs: 1, Cold: true})
		denied := jail.Job{Command: []string{"denied"}, Labels: map[string]string{"agent": "a"}}
		_, err := pool.Run(t.Context(), denied)
		_ = wantError[*jail.DeniedError](t, err, "0 before, 0 listed")
		for range 101 {
			submit(t, pool, jail.Job{Command: []string{"true"}})
		}
		_, err = pool.Run(t.Context(), denied)
		_ = wantError[*jail.DeniedError](t, err, "1 before, 1 listed")
	}
}

func TestPolicyRefusesWithoutTheDefaultLog(t *testing.T) {
	spec := jail.Spec{Command: []string{"echo", "ran"}, Audit: jail.DefaultAudit, Policy: policyFile(t, "allow := true")}
	for step, files := range map[string]map[string]string{
		"open":  {"gojail": "not a directory"},
		"write": {"gojail/audit.jsonl": "-> /dev/full"},
		"read":  {"gojail/audit.jsonl.1": "-> audit.jsonl.1"},
	} {
		t.Setenv("XDG_STATE_HOME", testenv.Tree(t, files))
		result, err := jail.Run(t.Context(), patient(spec))
		_ = wantError[*jail.SetupError](t, err, step+" the audit log", "--audit off")
		if result.Stdout != "" {
			t.Errorf("%s: the program ran", step)
		}
		wantOutput(t, mustRun(t, jail.Spec{Command: spec.Command, Audit: spec.Audit}), "ran\n")
	}
}

func TestPolicyWithoutAnAnswerRefuses(t *testing.T) {
	t.Parallel()
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	defer failing.Close()
	for _, policy := range []string{failing.URL + "/v1/data/gojail", t.TempDir() + "/none.rego", policyFile(t, "allow if {"), policyFile(t, "other := true")} {
		if result, err := jail.Run(t.Context(), patient(jail.Spec{Command: []string{"echo", "ran"}, Policy: policy})); err == nil || result.Stdout != "" || result.ExitCode == 0 {
			t.Errorf("%s: %s", policy, describe(result))
		}
	}
}

func TestCancelWhileThePolicyLoads(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result, _ := jail.Run(ctx, jail.Spec{Command: []string{"true"}, Policy: policyFile(t, "allow := true")})
	wantEnd(t, result, jail.StatusCanceled, 137)
}
