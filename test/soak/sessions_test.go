package soak

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

func workspaceFlags(t *testing.T) []string {
	return []string{"-v", testenv.Tree(t, map[string]string{"a": "a\n"}) + ":/work:cow", "-w", "/work", "-p", "8000"}
}

func wantNoListener(t *testing.T, port int) {
	t.Helper()
	if strings.Contains(testenv.Content(t, "/proc/self/net/tcp"), fmt.Sprintf("0100007F:%04X 00000000:0000 0A", port)) {
		t.Errorf("something still listens on port %d", port)
	}
}

// Each session keeps a server and a file through steps that end in every way, and then hands over to its fork.
func TestMixedSteps(t *testing.T) {
	soak(t)
	const stepsOfASession = 25
	batch := harness.StartBatch(t, workspaceFlags(t)...)
	ask := func(session int, request harness.Request) (answer harness.Answer) {
		request["session"], request["id"] = session, 1
		if answer = batch.Ask(t, request); answer.ID != 1 {
			t.Fatalf("the server has ended: %+v", answer)
		}
		return answer
	}
	ask(0, harness.Request{"files": map[string]string{"/work/kept": "kept"}})
	var before holdings
	for session := range max(*jobs/5/stepsOfASession, 3) {
		testenv.Check(t, batch.Send(harness.Request{"id": 2, "session": session, "background": true, "command": []string{"sleep", "999"}}))
		for i := range stepsOfASession {
			j := jobNumber(session*stepsOfASession + i)
			if j.route = prepared; j.name == "forking" || j.hasCases || j.tests != "" { // children would stay; no session judges
				continue
			}
			request := j.request()
			request["workdir"] = "/dev/shm"
			if answer := ask(session, request); !j.isRight(answer) {
				t.Fatalf("step %d (%s): %.300v", j.id, j.name, answer)
			}
		}
		last := ask(session, harness.Request{"code": "open('kept').read()", "diff": true})
		if fork := ask(session+1, harness.Request{"fork": session}); last.Value != "'kept'" || fork.Status != "exited" {
			t.Fatalf("%+v, and the fork: %+v", last, fork)
		}
		testenv.Check(t, batch.Send(harness.Request{"id": 3, "session": session, "close": true}))
		if one, other := batch.Next(t), batch.Next(t); one.ID+other.ID != 2+3 {
			t.Fatalf("got %+v and %+v", one, other)
		}
		if wantNoListener(t, last.Ports[8000]); session == 0 {
			before = settledHoldings(t, batch)
		}
	}
	if now := settledHoldings(t, batch); now.processes > before.processes || now.descriptors > before.descriptors || now.cgroups > before.cgroups {
		t.Errorf("the batch held %+v, and holds %+v", before, now)
	}
	batch.Requests.Close()
	harness.WantExit(t, batch.Cmd, 0)
	if cgroups := harness.Cgroups(); len(cgroups) > 0 {
		t.Errorf("the cgroups %v outlived the batch", cgroups)
	}
}

func TestSessionsKilledAtRandomInstants(t *testing.T) {
	soak(t)
	linger := fmt.Sprint("sleep ", 3*testenv.Patience().Seconds())
	tree := "trap '' HUP TERM; echo > b; setsid " + linger + " & " + linger + " &"
	work := []harness.Request{
		{"session": "s", "command": []string{"sh", "-c", tree + " wait"}, "background": true},
		{"session": "s", "files": map[string]string{"/work/c": strings.Repeat("c", 1<<15)}, "diff": true},
		{"session": "t", "fork": "s", "command": []string{"sh", "-c", tree}},
		{"session": "t", "code": fmt.Sprintf("import os; os.system(%q)", tree+" wait"), "stream": true},
		{"session": "s", "command": []string{"sh", "-c", tree + " wait"}, "limits": map[string]string{"timeout": "5ms"}},
		{"session": "s", "close": true},
	}
	random, flags := rand.New(rand.NewPCG(*seed, 1)), workspaceFlags(t)
	for i := range *kills / 2 {
		var port int
		var cmd *exec.Cmd
		signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM}[random.IntN(3)]
		pause := func() { time.Sleep(time.Duration(random.Int64N(int64(2*time.Millisecond) << random.IntN(6)))) }
		if i%2 == 0 {
			batch := harness.StartBatch(t, append(flags, "--timeout", "0")...)
			cmd, port = batch.Cmd, batch.Ask(t, harness.Request{"session": "s", "command": []string{"true"}}).Ports[8000]
			for _, request := range work {
				testenv.Check(t, batch.Send(request))
			}
			pause()
			testenv.Check(t, cmd.Process.Signal(signal))
		} else {
			s := harness.NewSession(t)
			said := harness.Run(s.Command(append(flags, "--", "sh", "-c", tree)...), "").Stderr
			_, err := fmt.Sscanf(said, "gojail: port 8000 is published at 127.0.0.1:%d", &port)
			testenv.Check(t, err)
			helper := s.Helpers()[0]
			cmd = s.Command("--", "sh", "-c", tree+" wait")
			testenv.Check(t, cmd.Start())
			pause()
			testenv.Check(t, syscall.Kill(helper, signal))
			testenv.Eventually(t, "the helper to end", func() bool { return len(s.Helpers()) == 0 })
		}
		_ = cmd.Wait()
		harness.AwaitNoProcesses(t)
		wantNoListener(t, port)
	}
	awaitSweep(t)
}

func TestAStrangerCanNeitherUseASessionNorPassForOne(t *testing.T) {
	soak(t)
	s := harness.NewSession(t)
	harness.Run(s.Command("--", "true"), "")
	name := socketOf(t, s.Helpers()[0])
	if end := harness.Run(stranger(t, "s.connect(name)\ntry: print(s.recv(9))\nexcept OSError: print(b'')", name), ""); end.Stdout != "b''\n" {
		t.Errorf("the helper answered: %+v", end)
	}
	harness.Run(s.Command("--close"), "")

	const greets = "s.bind(name); s.listen(); print()\nwhile True:\n c = s.accept()[0]\n try: c.send(b'\\1'); c.recv(9) and exit()\n except OSError: pass"
	squatter := stranger(t, greets, name)
	stdout, _ := squatter.StdoutPipe()
	testenv.Check(t, squatter.Start())
	defer func() { _, _ = squatter.Process.Kill(), squatter.Wait() }()
	_, _ = stdout.Read(make([]byte, 1))
	if end := harness.Run(s.Command("--", "true"), ""); !strings.Contains(end.Stderr, "not your helper") {
		t.Errorf("the step was sent to a stranger: %+v", end)
	}
}
