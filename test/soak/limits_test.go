package soak

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

// An inputLimit is one of those that docs/reference.md states.
type inputLimit struct {
	name    string
	most    int
	says    string // in the refusal
	request func(size int) harness.Request
}

func members(count int, value string) map[string]string {
	all := make(map[string]string, count)
	for i := range count {
		all[fmt.Sprint("m", i)] = value
	}
	return all
}

func text(size int) string { return strings.Repeat("x", size) }

func trueWith(field string, value any) harness.Request {
	return harness.Request{"command": []string{"true"}, field: value}
}

var inputLimits = []inputLimit{
	{"line", 32 << 20, "32 MiB", func(n int) harness.Request {
		return trueWith("stdin", text(n-len(`{"command":["true"],"stdin":""}`)))
	}},
	{"code", 16 << 20, "16 MiB", func(n int) harness.Request { return harness.Request{"code": "#" + text(n-1)} }},
	{"argument", 128<<10 - 1, "128 KiB", func(n int) harness.Request { return trueWith("command", []string{"true", text(n)}) }},
	{"variable", 128<<10 - 1, "128 KiB", func(n int) harness.Request { return trueWith("env", []string{"A=" + text(n-2)}) }},
	{"variables of 120 KiB", 17, "2 MiB", func(n int) harness.Request { return trueWith("env", members(n, text(120<<10))) }},
	{"arguments", 4096, "4096", func(n int) harness.Request { return trueWith("command", strings.Fields(strings.Repeat("true ", n))) }},
	{"variables", 4096, "4096", func(n int) harness.Request { return harness.Request{"code": "", "env": members(n, "")} }},
	{"labels", 4096, "4096", func(n int) harness.Request { return trueWith("labels", members(n, "")) }},
	{"files", 4096, "4096", func(n int) harness.Request { return trueWith("files", members(n, "")) }},
	{"directories in a name", 32, "32", func(n int) harness.Request {
		return trueWith("files", map[string]string{strings.Repeat("d/", n) + "f": ""})
	}},
	{"name of a session", 256, "256", func(n int) harness.Request { return harness.Request{"code": "", "session": text(n)} }},
}

// TestInputLimits tries each limit at its size, just past it, and at ten times it. With -v it
// prints what they cost.
func TestInputLimits(t *testing.T) {
	soak(t)
	for _, limit := range inputLimits {
		t.Run(limit.name, func(t *testing.T) {
			sizes := []int{limit.most, limit.most + 1}
			if limit.most < 1<<20 || *huge {
				sizes = append(sizes, 10*limit.most)
			}
			for _, size := range sizes {
				answer, cost := askUnderCaps(t, limit, size)
				t.Logf("%d: %s, %s", size, answer.Status, cost)
				accepted, refused := answer.Status == "exited" && answer.ExitCode == 0, answer.ExitCode == 125 && (strings.Contains(answer.Message, limit.says) || strings.Contains(answer.Message, "32 MiB"))
				if size <= limit.most && !accepted || size > limit.most && !refused {
					t.Errorf("%d: %.300v", size, answer)
				}
			}
		})
	}
}

func askUnderCaps(t *testing.T, limit inputLimit, size int) (answer harness.Answer, cost string) {
	batch := harness.StartBatch(t, "--jobs", "1", "--audit", "off")
	const memoryCap = 512 << 20
	testenv.Check(t, unix.Prlimit(batch.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))
	defer time.AfterFunc(testenv.Patience(), func() { _ = batch.Process.Kill() }).Stop()

	request := limit.request(size)
	begun := time.Now()
	answer = batch.Ask(t, request)
	cost = fmt.Sprintf("%v, %d MiB", time.Since(begun).Round(time.Millisecond), statusOf(t, batch.Cmd, "VmHWM")>>10)
	batch.Requests.Close()
	harness.WantExit(t, batch.Cmd, 0)
	return answer, cost
}
