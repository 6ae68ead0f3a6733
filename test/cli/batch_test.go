package cli

import (
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

func sleeper(id int) harness.Request {
	return harness.Request{"id": id, "command": []string{"sleep", "999"}}
}

func TestBatchAnswersEveryAcceptedJobOnASignal(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	for _, signal := range []syscall.Signal{unix.SIGINT, unix.SIGTERM} {
		batch := harness.StartBatch(t, "--jobs", "3")
		step := func(id int) harness.Request {
			return harness.Request{"id": id, "session": "s", "code": "import time; time.sleep(999)"}
		}
		for _, request := range []harness.Request{sleeper(1), step(2), step(3)} {
			testenv.Check(t, batch.Send(request))
		}
		// Lines are taken in order, so an answer to this one shows that the others were accepted.
		if answer := batch.Ask(t, harness.Request{"id": 4, "command": []string{"true"}}); answer.ID != 4 {
			t.Fatalf("%+v", answer)
		}
		testenv.Check(t, batch.Process.Signal(signal))
		answered := map[int]bool{}
		for range 3 {
			answer := batch.Next(t)
			if answered[answer.ID] = true; answer.Status != "canceled" || !strings.Contains(answer.Message, unix.SignalName(signal)) {
				t.Errorf("%+v", answer)
			}
		}
		if harness.WantExit(t, batch.Cmd, 128+int(signal)); len(answered) != 3 {
			t.Errorf("answered: %v", answered)
		}
	}
}

func TestBatchEndsWithItsReader(t *testing.T) {
	t.Parallel()
	batch := harness.StartBatch(t, "--timeout", "0", "--jobs", "2")
	testenv.Check(t, batch.Send(sleeper(1)))
	batch.Ask(t, harness.Request{"command": []string{"true"}})
	batch.Results.Close()
	harness.WantExit(t, batch.Cmd, 141)
}

func TestBatchEndsOnASignalThoughItsReaderHasStalled(t *testing.T) {
	testenv.Heavy(t)
	t.Parallel()
	batch := harness.StartBatch(t)
	testenv.Check(t, batch.Send(harness.Request{"command": []string{"seq", "100000"}}))
	awaitFull(t, batch.Results)
	testenv.Check(t, batch.Process.Signal(unix.SIGTERM))
	harness.WantExit(t, batch.Cmd, 143)
}

func TestBatchShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	requests := testenv.Tree(t, map[string]string{"in": strings.Repeat(`{"command": ["true"], "cases": [{"expected": ""}]}`+"\n", 4) +
		`{"command": ["true"], "cases": [{"expected": "1"}]}` + "\n" + `{"command": ["false"]}` + "\n\n\n\n"})
	stdin, err := os.Open(requests + "/in")
	testenv.Check(t, err)
	defer stdin.Close()
	screen, terminal := testenv.Terminal(t)
	cmd := harness.Command(t, "batch")
	cmd.Stdin, cmd.Stderr = stdin, terminal
	results, err := cmd.Output()
	testenv.Check(t, err)
	terminal.Close()
	testenv.Check(t, screen.SetReadDeadline(time.Now().Add(testenv.Patience())))
	shown, _ := io.ReadAll(screen)
	if !regexp.MustCompile(`\r\x1b\[K█+ 100% +6 jobs, 2 failed[^\r]*\r\n4 accepted, 1 wrong_answer\r\n$`).Match(shown) ||
		strings.Count(string(results), "\n") != 6 {
		t.Errorf("the terminal shows %q, and the results are %s", shown, results)
	}
}
