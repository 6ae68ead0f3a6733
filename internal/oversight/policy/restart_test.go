package policy

import (
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

func serverOf(engine *Engine) *server {
	r := engine.private
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.server
}

func kill(t *testing.T, s *server) {
	t.Helper()
	testenv.Check(t, s.process.Process.Kill())
	<-s.exited
}

// wrapOPA puts a script on PATH that runs the commands, in the directory returned, before the real OPA.
func wrapOPA(t *testing.T, commands string) string {
	opa := testenv.Program(t, "opa")
	script := "#!/bin/sh\ncd \"${0%/*}\"\n" + commands + "\nexec " + opa + ` "$@"`
	dir := testenv.Tree(t, map[string]string{"opa": script})
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir
}

func TestADeadServerIsReplacedOnceWithTheFirstPolicy(t *testing.T) {
	dir, path := wrapOPA(t, "echo >> starts"), write(t, trustedOnly)
	engine := open(t, path)
	engine.timeout = testenv.Patience()
	testenv.Check(t, os.WriteFile(path, []byte("package gojail\nallow := true"), 0o600))
	for range 2 {
		kill(t, serverOf(engine))
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() { expect(t, engine, agent("trusted"), "true []") })
			all.Go(func() { expect(t, engine, agent("other"), "false []") })
		}
		all.Wait()
	}
	engine.Close()
	expect(t, engine, agent("trusted"), "opa ended")
	if starts := len(testenv.Content(t, dir, "starts")); starts != 3 {
		t.Errorf("%d starts", starts)
	}
}

func TestAHungServerIsReplacedButNotASlowPolicy(t *testing.T) {
	t.Parallel()
	engine := open(t, write(t, trustedOnly+`allow if {
		input.code == "slow"; some a in numbers.range(1, 30000); some b in numbers.range(1, 30000); a + b < 0
	}`))
	first := serverOf(engine)
	failThenAnswer := func(input Input) {
		engine.timeout = 50 * time.Millisecond
		expect(t, engine, input, "no decision within")
		engine.timeout = testenv.Patience()
		expect(t, engine, agent("trusted"), "true []")
	}
	failThenAnswer(Input{Code: "slow"})
	if serverOf(engine) != first {
		t.Error("a healthy server was replaced")
	}
	testenv.Check(t, first.process.Process.Signal(syscall.SIGSTOP))
	failThenAnswer(Input{Code: "slow"})
	select {
	case <-first.exited:
	default:
		t.Error("the hung server lives on")
	}
}

func TestRestartsBackOffAndRecover(t *testing.T) {
	dir := wrapOPA(t, "echo >> starts; if [ -e broken ]; then echo out of order >&2; exit 3; fi")
	engine := open(t, write(t, trustedOnly))
	engine.timeout = testenv.Patience()
	testenv.Check(t, os.WriteFile(dir+"/broken", nil, 0o600))
	kill(t, serverOf(engine))
	expect(t, engine, agent("trusted"), "could not be started again: opa ended (exit status 3) out of order")
	r := engine.private
	setPause := func(pause time.Duration) {
		_, _ = r.dialChecked(t.Context()) // lets a check under way end
		if r.pause < firstPause {
			t.Errorf("the pause is %v", r.pause)
		}
		r.pause = pause
	}
	setPause(longestPause)
	before := testenv.Content(t, dir, "starts")
	for range 50 {
		expect(t, engine, agent("trusted"), "opa keeps failing")
	}
	if testenv.Content(t, dir, "starts") != before {
		t.Error("it was started during the pause")
	}
	testenv.Check(t, os.Remove(dir+"/broken"))
	setPause(0)
	expect(t, engine, agent("trusted"), "true []")
}

func TestOPAGetsNoDeprecatedFlag(t *testing.T) {
	dir := wrapOPA(t, "exec > said 2>&1")
	open(t, write(t, trustedOnly))
	if said := testenv.Content(t, dir, "said"); strings.Contains(said, "deprecated") {
		t.Error(said)
	}
}
