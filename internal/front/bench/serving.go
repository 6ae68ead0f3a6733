package bench

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/gojail/gojail/jail"
)

const (
	clients       = 64
	jobsPerClient = 5
	plainRequest  = `{"id": 0, "code": "` + plainCode + "\"}\n"
)

// measureServing gives the same jobs to a running `gojail serve` and a running `gojail batch`.
func (s *session) measureServing(ctx context.Context, python string) error {
	flags := []string{"--audit", s.spec(nil).Audit, "--python", python}
	batch, err := s.startLasting(append([]string{"batch"}, flags...))
	if err != nil {
		return err
	}
	defer batch.end()
	server, err := s.startLasting(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...))
	if err != nil {
		return err
	}
	defer server.end()
	line, _ := server.output.ReadString('\n')
	_, address, isServing := strings.Cut(strings.TrimSpace(line), "http://")
	if !isServing {
		return failure("gojail serve did not start", line)
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	post := &entrant{run: timed(func(ctx context.Context) error { return postJob(ctx, client, "http://"+address+"/v1/jobs") })}

	jobs := min(cmp.Or(s.Runs, clients*jobsPerClient), clients*jobsPerClient)
	served := &entrant{name: fmt.Sprintf("%d jobs from %d clients of serve", jobs, clients),
		run: timed(func(ctx context.Context) error { return runMany(ctx, post, jobs, clients) })}
	batched := &entrant{name: "the same in a batch", run: timed(func(context.Context) error { return batch.runJobs(jobs) })}
	race := s.newRace("judging: serve", 5, 4*time.Second)
	if race.warmUps = 1; s.Runs > 0 {
		race.rounds = (s.Runs + jobs - 1) / jobs
	}
	if err := race.run(ctx, served, batched); err != nil {
		return err
	}
	s.report.Judging = append(s.report.Judging, compare(served, batched))
	return nil
}

func postJob(ctx context.Context, client *http.Client, url string) error {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(plainRequest))
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return cmp.Or(err, checkAnswer(body))
}

func checkAnswer(text []byte) error {
	var result jail.Result
	err := json.Unmarshal(text, &result)
	return answered(result, err)
}

// A lasting process has stdout and stderr in one pipe.
type lasting struct {
	process *os.Process
	input   *os.File
	output  *bufio.Reader
	end     func()
}

func (s *session) startLasting(args []string) (*lasting, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		return nil, cmp.Or(err, input.Close())
	}
	defer stdout.Close()
	l := &lasting{input: input, output: bufio.NewReader(output)}
	l.process, err = os.StartProcess(s.Gojail, append([]string{s.Gojail}, args...), &os.ProcAttr{
		Files: []*os.File{stdin, stdout, stdout}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	l.end = func() {
		if l.process != nil {
			_ = l.process.Signal(syscall.SIGTERM) // it may have ended
			_, _ = l.process.Wait()
		}
		_, _ = input.Close(), output.Close()
	}
	if err != nil {
		l.end()
	}
	return l, err
}

func (l *lasting) runJobs(jobs int) error {
	go func() { _, _ = l.input.WriteString(strings.Repeat(plainRequest, jobs)) }() // a failure shows in the output
	for jobs > 0 {
		line, err := l.output.ReadBytes('\n')
		if bytes.HasPrefix(line, []byte("gojail: warning: ")) {
			continue
		} else if err = cmp.Or(err, checkAnswer(line)); err != nil {
			return failure(err.Error(), string(line))
		}
		jobs--
	}
	return nil
}
