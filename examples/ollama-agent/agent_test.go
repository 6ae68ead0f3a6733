package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

// cutOff ends a scripted reply that reached the length limit.
const cutOff = "<cut off>"

// A scriptedServer follows Ollama's documented POST /api/chat. No real model is run.
type scriptedServer struct {
	replies []string
	mutex   sync.Mutex
	history []map[string]string // of the latest request
}

func (s *scriptedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var request map[string]json.RawMessage // a struct would forgive a key in the wrong case
	answer := func(status int, body map[string]any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
	switch {
	case r.Method != http.MethodPost || r.URL.Path != "/api/chat":
		http.NotFound(w, r)
	case json.NewDecoder(r.Body).Decode(&request) != nil || json.Unmarshal(request["messages"], &s.history) != nil:
		answer(http.StatusBadRequest, map[string]any{"error": "invalid request"})
	case string(request["model"]) != `"scripted"`:
		answer(http.StatusNotFound, map[string]any{"error": fmt.Sprintf("model %s not found", request["model"])})
	case len(s.replies) == 0:
		answer(http.StatusInternalServerError, map[string]any{"error": "the script has ended"})
	default:
		content, cut := strings.CutSuffix(s.replies[0], cutOff)
		answer(http.StatusOK, map[string]any{
			"model": "scripted", "created_at": "2025-01-01T00:00:00Z", "total_duration": 1000,
			"message":     map[string]string{"role": "assistant", "content": content},
			"done_reason": map[bool]string{false: "stop", true: "length"}[cut],
			"done":        string(request["stream"]) == "false", // by default this is the first of many parts
		})
		s.replies = s.replies[1:]
	}
}

func ask(t *testing.T, server *scriptedServer, flags ...string) (stdout, stderr string, err error) {
	t.Helper()
	testenv.Program(t, "python3")
	local := httptest.NewServer(server)
	defer local.Close()
	var out, progress strings.Builder
	args := []string{"-url", local.URL + "/", "-model", "scripted", "-timeout", testenv.Patience().String()}
	err = run(append(append(args, flags...), "Add up 1 to 100."), &out, &progress)
	return out.String(), progress.String(), err
}

func TestErrorsAndHintsGoBackUntilAProgramSucceeds(t *testing.T) {
	server := &scriptedServer{replies: []string{
		"```rust\nfn main() {}\n```",
		"Here you are:\n```python\nprint('x' * 100_000)\nprint(total)\n```",
		"```python\nopen('/usr/total', 'w')\n```",
		"<think>Keep it simple.</think>\n```python\nprint(sum(range(101)))\n```\nOutput:\n```\n42\n```",
	}}
	stdout, _, err := ask(t, server)
	testenv.Check(t, err)
	if stdout != "5050\n" {
		t.Errorf("got the answer %q", stdout)
	}
	want := [][2]string{
		{"system", "jail"}, {"user", "Add up"},
		{"assistant", "fn main"}, {"user", "nothing to run"},
		{"assistant", "print(total)"}, {"user", "NameError"},
		{"assistant", "/usr/total"}, {"user", "only /tmp is writable"},
	}
	if len(server.history) != len(want) {
		t.Fatalf("the model got %.200q", server.history)
	}
	for i, got := range server.history {
		if got["role"] != want[i][0] || !strings.Contains(got["content"], want[i][1]) || len(got["content"]) > 4*maxFeedback {
			t.Errorf("message %d: want a short one like %q, got %.500q", i, want[i], got)
		}
	}
}

func TestCutOffReplyIsNotRun(t *testing.T) {
	const half = "```python\nprint(50)" + cutOff
	server := &scriptedServer{replies: []string{half, "print(5050)"}}
	stdout, stderr, err := ask(t, server)
	testenv.Check(t, err)
	told := server.history[len(server.history)-1]["content"]
	if stdout != "5050\n" || !strings.Contains(stderr, "num_predict") || !strings.Contains(told, "cut off") {
		t.Errorf("got %q after %q, and the model was told %q", stdout, stderr, told)
	}
	if stdout, _, err = ask(t, &scriptedServer{replies: []string{half}}, "-attempts", "1"); err == nil || stdout != "" {
		t.Errorf("got %q, %v", stdout, err)
	}
}

func TestAgentGivesUp(t *testing.T) {
	server := &scriptedServer{replies: []string{"import time; time.sleep(60)", "print(1)"}}
	_, stderr, err := ask(t, server, "-attempts", "1", "-timeout", "100ms")
	if err == nil || !strings.Contains(stderr, "timeout") || len(server.replies) != 1 {
		t.Errorf("got %v after %q", err, stderr)
	}
}

func TestOutputCannotSteerTheTerminal(t *testing.T) {
	stdout, stderr, err := ask(t, &scriptedServer{replies: []string{`raise SystemExit("\x1b[2J")`, `print("\x1b[2J")`}})
	testenv.Check(t, err)
	for _, text := range []string{stdout, stderr} {
		if strings.Contains(text, "\x1b") || !strings.Contains(text, "[2J") {
			t.Errorf("printed %q", text)
		}
	}
}

func TestServersErrorIsPassedOn(t *testing.T) {
	if _, _, err := ask(t, &scriptedServer{}, "-model", "absent"); err == nil || !strings.Contains(err.Error(), `model "absent" not found`) {
		t.Errorf("got %v", err)
	}
}

func TestAnotherKindOfServerIsNamed(t *testing.T) {
	local := httptest.NewServer(http.NotFoundHandler())
	defer local.Close()
	if _, err := (ollama{local.URL, "scripted"}).chat(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "-url") {
		t.Errorf("got %v", err)
	}
}
