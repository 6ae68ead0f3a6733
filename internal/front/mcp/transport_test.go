package mcp

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

const closeLine = `{"jsonrpc": "2.0", "id": "close", "method": "tools/call", ` +
	`"params": {"name": "close_session", "arguments": {"session": "s"}}}`

func cancelLine(id int) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": %d}}`, id)
}

func TestAFullQueueRefusesOnlyRuns(t *testing.T) {
	for name, test := range map[string]struct{ calls, size int }{
		"by count": {maxRuns.count - 1, 1},
		"by size":  {15, maxRuns.bytes / 16},
	} {
		t.Run(name, func(t *testing.T) {
			w, s := dial(t), newSleeper()
			fmt.Fprintln(w.in, runCodeLine(1, s.code(), "s"))
			testenv.Eventually(t, "the run to start", s.running)
			code := strings.Repeat("#", test.size)
			for i := range test.calls {
				fmt.Fprintln(w.in, runCodeLine(100+i, code, "s"))
			}
			wantPhrases(t, w.ask(runCodeLine(2, code, "")), `"id":2`, `"isError":true`, "the server is busy")
			wantPhrases(t, w.ask(`{"jsonrpc": "2.0", "id": 3, "method": "ping"}`), `"id":3,"result"`)

			wantPhrases(t, w.ask(cancelLine(100)), `"id":100`, "canceled")
			wantPhrases(t, w.ask(runCodeLine(4, "print(42)", "")), `"stdout":"42\n"`)

			fmt.Fprintln(w.in, runCodeLine(5, code, "s"))
			replies := w.ask(closeLine)
			for range test.calls + 1 {
				reply, _ := w.replies.ReadString('\n')
				replies += reply
			}
			// The last call may reach its handler after close_session does.
			if canceled := strings.Count(replies, `"status":"canceled"`); canceled < test.calls || s.running() {
				t.Errorf("closing the session canceled %d calls", canceled)
			}
			wantPhrases(t, replies, "is closed")
		})
	}
}

func TestRunsWaitWhileRepliesAreUnread(t *testing.T) {
	const calls, size = 16, 2 << 20
	dir, s := testenv.Tree(t, map[string]string{"started/": ""})+"/started", newSleeper()
	testenv.Check(t, os.Chmod(dir, 0o777))
	w := dial(t, "--jobs", "2", "-v", dir+":/started:rw")
	fmt.Fprintln(w.in, runCodeLine(1, s.code(), ""))
	testenv.Eventually(t, "the run to start", s.running)
	for i := range calls {
		fmt.Fprintln(w.in, runCodeLine(100+i, fmt.Sprintf(`open("/started/%d", "w")
open("/tmp/out/a", "wb").write(b"GIF89a\1\0\1\0\0\0\0" + bytes(%d) + b";")`, i, size), ""))
	}
	started := func() int {
		names, _ := filepath.Glob(dir + "/*")
		return len(names)
	}
	testenv.Eventually(t, "the replies to pile up", func() bool { return started() >= unreadToStart.bytes/size*3/4 })
	fmt.Fprintln(w.in, cancelLine(1))
	testenv.Eventually(t, "the canceled run to stop", func() bool { return !s.running() })
	if awaitStill(started) == calls {
		t.Error("every call ran")
	}
	images := 0
	for range calls + 1 {
		reply, _ := w.replies.ReadString('\n')
		images += strings.Count(reply, `"image/gif"`)
	}
	if images != calls {
		t.Errorf("got %d images", images)
	}
}

// awaitStill returns a count once it has stopped growing.
func awaitStill(count func() int) int {
	for {
		before := count()
		time.Sleep(testenv.Stretch(500 * time.Millisecond))
		if count() == before {
			return before
		}
	}
}

func TestTheInputWaitsWhileRepliesAreUnread(t *testing.T) {
	lines := 2 * unreadToRead.count
	w := dial(t)
	var sent atomic.Int64
	go func() {
		for id := range lines {
			fmt.Fprintf(w.in, `{"jsonrpc": "2.0", "id": %d, "method": "ping"}`+"\n", id)
			sent.Add(1)
		}
	}()
	testenv.Eventually(t, "the replies to pile up", func() bool { return int(sent.Load()) > unreadToRead.count })
	if awaitStill(func() int { return int(sent.Load()) }) == lines {
		t.Error("every line was read")
	}
	for range lines {
		if reply, _ := w.replies.ReadString('\n'); !strings.Contains(reply, `"result":{}`) {
			t.Fatalf("got %q", reply)
		}
	}
}

func TestOnlyNotificationsThatMatterAreQueued(t *testing.T) {
	const notify = `{"jsonrpc": "2.0", "method": "notifications/%s"}` + "\n"
	round := fmt.Sprintf(notify+notify+"%s\n%s\n", "initialized", "progress", cancelLine(1), cancelLine(2))
	input := ping + "\n" + strings.Repeat(round, 3) + `{"jsonrpc":"2.0","id":2,"method":"end"}`
	client := newTransport(strings.NewReader(input), io.Discard)
	for _, want := range []string{"ping", "initialized", "cancelled", "end"} {
		message, err := client.Read(t.Context())
		testenv.Check(t, err)
		text, _ := json.Marshal(message)
		wantPhrases(t, string(text), want+`"`)
	}
}

func TestACanceledCallOfTheStatelessRevisionGetsNoReply(t *testing.T) {
	w, s := dial(t), newSleeper()
	meta := `"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientCapabilities":{}},`
	fmt.Fprintln(w.in, strings.Replace(runCodeLine(1, s.code(), "s"), `"params":{`, meta, 1))
	testenv.Eventually(t, "the run to start", s.running)
	wantPhrases(t, w.ask(cancelLine(1)+"\n"+runCodeLine(2, "6 * 7", "s")), `"id":2`, `"value":"42"`)
}
