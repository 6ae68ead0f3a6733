package jail_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// A lateCaller is a step whose thread, once told to, is refused a connection and then runs `sleep marker`.
type lateCaller struct {
	spec        jail.Spec
	gate, sleep string
}

func newLateCaller(t *testing.T) lateCaller {
	gate := t.TempDir()
	testenv.Check(t, os.Chmod(gate, 0o755))
	return lateCaller{gate: gate, sleep: uniqueSeconds(), spec: jail.Spec{
		Audit: t.TempDir() + "/log", Volumes: volume(gate, "/gate", ""),
		Network: jail.Network{AllowHosts: []string{"ok.test"}, AddHosts: []string{"ok.test:127.0.0.1"}},
	}}
}

func (c lateCaller) job(host string) jail.Job {
	return jail.Job{Session: "s", Labels: map[string]string{"agent": "first"}, Code: fmt.Sprintf(`
import os, subprocess, threading, time, urllib.request
def call():
    try:
        urllib.request.urlopen("http://%s/")
    except OSError as error:
        return error.read().decode()
def late():
    while not os.path.exists("/gate/open"):
        time.sleep(0.005)
    call()
    subprocess.run(["sleep", %q])
    os._exit(1)
threading.Thread(target=late).start()`, host, c.sleep)}
}

// call returns the pid of the sleeper, whose end ends the interpreter.
func (c lateCaller) call(t *testing.T) int {
	testenv.Check(t, os.WriteFile(c.gate+"/open", nil, 0o644))
	return awaitSleeper(t, c.sleep)
}

// recorded describes each end record that has a connection, or a decision about one.
func (c lateCaller) recorded(t *testing.T) (all []string) {
	for line := range strings.Lines(testenv.Content(t, c.spec.Audit)) {
		var end struct {
			Status      string
			Labels      map[string]string
			Denied      int `json:"denied_connections"`
			Connections []struct{ Host string }
			Decisions   []struct{ Action string }
		}
		if json.Unmarshal([]byte(line), &end) == nil && (end.Denied > 0 || strings.Contains(line, `"port":`)) {
			all = append(all, fmt.Sprint(end))
		}
	}
	return all
}

func (c lateCaller) wantRecorded(t *testing.T, want ...string) {
	t.Helper()
	if got := c.recorded(t); !slices.Equal(got, want) {
		t.Errorf("the log has %q, want %q", got, want)
	}
}

const lateRecord = "{between_steps map[agent:first] 1 [{late.test}] []}"

func TestConnectionsBetweenStepsAreAuditedOnce(t *testing.T) {
	t.Parallel()
	type scene struct {
		lateCaller
		pool    *jail.Pool
		sleeper int
	}
	awaitRecord := func(t *testing.T, s scene) {
		testenv.Eventually(t, "the record", func() bool { return s.recorded(t) != nil })
	}
	for name, next := range map[string]func(*testing.T, scene){
		"close request": func(_ *testing.T, s scene) { s.pool.CloseSession("s") },
		"pool close":    func(_ *testing.T, s scene) { s.pool.Close() },
		"nothing":       awaitRecord,
		"death": func(t *testing.T, s scene) {
			sleeper, _ := os.FindProcess(s.sleeper)
			testenv.Check(t, sleeper.Kill())
			awaitRecord(t, s)
		},
		"refused step": func(t *testing.T, s scene) {
			_, err := s.pool.Run(t.Context(), jail.Job{Session: "s", Language: "cobol"})
			wantRefusal(t, err, "unknown language")
		},
		"step": func(t *testing.T, s scene) {
			result := submit(t, s.pool, jail.Job{Session: "s", Code: "1", Labels: map[string]string{"agent": "second"}})
			wantHint(t, result, "--allow-host late.test")
			again := submit(t, s.pool, jail.Job{Session: "s", Code: "1"})
			if len(result.Connections) != 1 || again.Connections != nil {
				t.Error(describe(result), describe(again))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newLateCaller(t)
			pool := openPool(t, c.spec, jail.PoolOptions{Jobs: 1, Cold: true})
			step := submit(t, pool, c.job("late.test"))
			next(t, scene{c, pool, c.call(t)})
			c.wantRecorded(t, lateRecord)
			pool.Close()
			c.wantRecorded(t, lateRecord)
			if !strings.Contains(testenv.Content(t, c.spec.Audit), `"session":"s","after_run":"`+step.RunID) {
				t.Error("the record does not name its step")
			}
		})
	}
}

func TestSessionCloseAuditsLateConnections(t *testing.T) {
	t.Parallel()
	c := newLateCaller(t)
	session := openSession(t, c.spec)
	submit(t, session, c.job("late.test"))
	c.call(t)
	session.Close()
	c.wantRecorded(t, lateRecord)
}

func TestIdleExpiryAuditsLateConnections(t *testing.T) {
	t.Parallel()
	c := newLateCaller(t)
	idle := testenv.Stretch(900 * time.Millisecond) // before the first record is due
	pool := openPool(t, c.spec, jail.PoolOptions{Jobs: 1, Cold: true, SessionIdle: idle})
	submit(t, pool, c.job("late.test"))
	sleeper := c.call(t)
	testenv.Eventually(t, "the session to expire", func() bool { return procFile(sleeper, "comm") == "" })
	pool.Close()
	c.wantRecorded(t, lateRecord)
}

func TestPolicySeesEachOfASessionsRefusalsOnce(t *testing.T) {
	t.Parallel()
	for _, logged := range []bool{true, false} {
		c := newLateCaller(t)
		c.spec.Policy = policyFile(t, `
allow if [input.action, input.code == "denied"] == ["run", false]
reasons contains sprintf("%d so far", [input.history.denied_connections])`)
		if !logged {
			c.spec.Audit = ""
		}
		pool := openPool(t, c.spec, jail.PoolOptions{Jobs: 1, Cold: true})
		submit(t, pool, c.job("ok.test"))
		c.call(t)
		_, err := pool.Run(t.Context(), jail.Job{Session: "s", Code: "denied"})
		_ = wantError[*jail.DeniedError](t, err, "1 so far")
		if logged {
			c.wantRecorded(t, "{between_steps map[agent:first] 1 [{ok.test}] [{connect}]}")
		}
		for _, want := range []string{"1 so far", "2 so far"} {
			if result := submit(t, pool, jail.Job{Session: "s", Code: "call()"}); !strings.Contains(result.Value, want) {
				t.Errorf("want %q, got %s", want, describe(result))
			}
		}
	}
}

func TestSessionEndsIfItsConnectionsCannotBeAudited(t *testing.T) {
	t.Parallel()
	c := newLateCaller(t)
	session := openSession(t, c.spec)
	submit(t, session, c.job("late.test"))
	testenv.Check(t, os.Remove(c.spec.Audit))
	testenv.Check(t, os.Mkdir(c.spec.Audit, 0o700))
	sleeper := c.call(t)
	testenv.Eventually(t, "the jail to end", func() bool { return procFile(sleeper, "comm") == "" })
	testenv.Check(t, os.Remove(c.spec.Audit))
	result := submit(t, session, jail.Job{Code: "1"})
	if !result.SessionLost || !mentions(result.Warnings, "could not be recorded") {
		t.Error(describe(result))
	}
}
