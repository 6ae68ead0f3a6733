package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func newServer(t *testing.T, jobs int) *Server {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "python3")
	pool, err := jail.NewPool(t.Context(), jail.Spec{Limits: jail.Limits{Timeout: testenv.Patience()}}, jail.PoolOptions{Jobs: jobs})
	testenv.Check(t, err)
	t.Cleanup(pool.Close)
	return &Server{Pool: pool}
}

func answersTo(t *testing.T, server *Server, input string) (answers []request.Answer) {
	t.Helper()
	var output bytes.Buffer
	testenv.Check(t, server.Serve(t.Context(), strings.NewReader(input), &output))
	for text := range bytes.Lines(output.Bytes()) {
		var answer request.Answer
		testenv.Check(t, json.Unmarshal(text, &answer))
		answers = append(answers, answer)
	}
	return answers
}

func wantAnswers(t *testing.T, answers []request.Answer, want ...string) {
	t.Helper()
	var got []string
	for _, a := range answers {
		prefix, _, _ := strings.Cut(a.Message, ":")
		got = append(got, strings.Join(strings.Fields(fmt.Sprintf("%s %d %s %d %+q %s %s", a.ID, a.Line, a.Status, a.ExitCode, a.Stdout, a.Value, prefix)), " "))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestEveryFieldReachesItsJob(t *testing.T) {
	requests := strings.Replace(testenv.Content(t, "testdata/requests.jsonl"), "9.5", fmt.Sprint(testenv.Patience().Seconds()), 1)
	wantAnswers(t, answersTo(t, newServer(t, 1), requests),
		`1 0 exited 0 "\u00e9 \u2713 \U0001f40d\n"`, `"two" 0 exited 0 "text\n\ufffd"`, `3 0 exited 0 "x 7\n"`, `4 0 exited 0 "" 42`, `5 0 exited 0 ""`)
}

func TestABadLineCostsOnlyItself(t *testing.T) {
	wantAnswers(t, answersTo(t, newServer(t, 1), `nonsense

		{"id": 3, "code": "1", "limits": {"memory": "1g"}}
		{"id": 4, "code": "1", "language": "cobol"}
		{"id": 5, "command": []}
		{"id": 6, "command": ["no-such-program"]}
		{"command": ["echo"]}
		{"id": 12345678901234567890.0, "command": ["false"]}
		{"id": {"any": ["<value>"]}, "command": ["true"]}
		{"id": 10, "code": "cut`),
		`null 1 error 125 "" line 1`, `3 3 error 125 "" line 3`, `4 4 error 125 "" line 4`, `5 5 error 125 "" line 5`,
		`6 6 error 127 "" command not found`, `null 7 exited 0 "\n"`, `12345678901234567890.0 0 exited 1 ""`,
		`{"any":["<value>"]} 0 exited 0 ""`, `10 10 error 125 "" line 10`)
}

func TestStepsOfASessionRunInOrder(t *testing.T) {
	const steps = 128
	var input strings.Builder
	for i := range 3 * steps {
		if session := i % 3; i/3 == steps/2 {
			fmt.Fprintf(&input, `{"id": %d, "session": %d, "close": true}`+"\n", i, session)
		} else {
			fmt.Fprintf(&input, `{"id": %d, "session": %d, "code": "n = globals().get('n', 0) + 1; n"}`+"\n", i, session)
		}
	}
	answers := answersTo(t, newServer(t, 4), input.String())
	var seen [3]int
	for _, answer := range answers {
		var id int
		testenv.Check(t, json.Unmarshal(answer.ID, &id))
		step := seen[id%3]
		if seen[id%3]++; id/3 != step || step != steps/2 && answer.Value != fmt.Sprint(step%(steps/2+1)+1) {
			t.Fatalf("step %d of session %d: %+v", step, id%3, answer)
		}
	}
	if len(answers) != 3*steps {
		t.Errorf("got %d answers", len(answers))
	}
}

func TestAnswersComeAsSoonAsTheyAreReady(t *testing.T) {
	server := newServer(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	input, requests := io.Pipe()
	results, output := io.Pipe()
	defer requests.Close()
	go func() { output.CloseWithError(server.Serve(ctx, input, output)) }()
	decoder := json.NewDecoder(results)
	next := func() []request.Answer {
		var answer request.Answer
		testenv.Check(t, decoder.Decode(&answer))
		return []request.Answer{answer}
	}
	fmt.Fprintln(requests, `{"id": "slow", "command": ["sleep", "999"]}`)
	for i := range 3 {
		fmt.Fprintf(requests, `{"id": %d, "code": "print(%[1]d)"}`+"\n", i)
		wantAnswers(t, next(), fmt.Sprintf(`%d 0 exited 0 "%[1]d\n"`, i))
	}
	cancel()
	wantAnswers(t, next(), `"slow" 0 canceled 137 "" canceled`)
	if rest, err := io.ReadAll(results); len(rest) > 0 || err != nil {
		t.Errorf("then came %q, %v", rest, err)
	}
}

// A repeater gives one line for each Read, for ever.
type repeater struct {
	line  string
	count atomic.Int64
}

func (r *repeater) Read(buffer []byte) (int, error) {
	r.count.Add(1)
	return copy(buffer, r.line+"\n"), nil
}

func TestAStalledReaderStopsTheInput(t *testing.T) {
	for name, text := range map[string]string{"jobs": `{"command": ["true"]}`, "steps": `{"session": "s", "code": ""}`, "bad lines": "?"} {
		t.Run(name, func(t *testing.T) {
			server, input := newServer(t, 2), &repeater{line: text}
			results, output := io.Pipe()
			served := make(chan error)
			go func() { served <- server.Serve(t.Context(), input, output) }()
			_, _ = results.Read(make([]byte, 1))
			time.Sleep(200 * time.Millisecond)
			if read := input.count.Load(); read > maxWaiting+4 {
				t.Errorf("%d lines were read", read)
			}
			if results.Close(); !errors.Is(<-served, io.ErrClosedPipe) {
				t.Error("want the writer's error")
			}
		})
	}
}

func TestAFailedReadIsNoEndOfInput(t *testing.T) {
	var output bytes.Buffer
	broken := errors.New("broken")
	input := io.MultiReader(strings.NewReader(`{"command": ["true"]}`+"\n"+`{"command": ["true"]}`), iotest.ErrReader(broken))
	if err := newServer(t, 1).Serve(t.Context(), input, &output); !errors.Is(err, broken) || strings.Count(output.String(), `"exited"`) != 1 {
		t.Errorf("got %v after %s", err, &output)
	}
}
