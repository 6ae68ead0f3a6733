package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/jail"
)

// These are the forms of SandboxFusion's /run_code.
type (
	fusionRequest struct {
		Code           *string           `json:"code"`
		Language       string            `json:"language"`
		Stdin          string            `json:"stdin"`
		CompileTimeout json.Number       `json:"compile_timeout"` // which may be in quotes
		RunTimeout     json.Number       `json:"run_timeout"`
		MemoryMB       json.Number       `json:"memory_limit_MB"`
		Files          map[string][]byte `json:"files"`
		Fetch          []string          `json:"fetch_files"`
	}
	fusionReply struct {
		Status  string            `json:"status"`
		Message string            `json:"message"`
		Compile *fusionRun        `json:"compile_result"`
		Run     *fusionRun        `json:"run_result"`
		Pod     *string           `json:"executor_pod_name"`
		Files   map[string][]byte `json:"files"`
	}
	fusionRun struct {
		Status     string  `json:"status"`
		Seconds    float64 `json:"execution_time"`
		ReturnCode *int    `json:"return_code"`
		Stdout     string  `json:"stdout"`
		Stderr     string  `json:"stderr"`
	}
)

func refuseFusion(x *exchange, status int, cause error) {
	x.reply(status, fusionReply{Status: "SandboxError", Message: cause.Error(), Files: map[string][]byte{}})
}

func (s *Server) answerFusion(x *exchange, body []byte) {
	var r fusionRequest
	err := json.Unmarshal(body, &r)
	if err == nil && (r.Code == nil || r.Language == "") {
		err = errors.New("it needs code and language")
	}
	if err != nil {
		refuseFusion(x, http.StatusUnprocessableEntity, fmt.Errorf("this is not a request of SandboxFusion's: %w", err))
		return
	}
	job, lowered := r.job(s.limits)
	s.note(lowered...)
	result, err := s.run(x, job)
	reply := fusionReplyOf(&result, r.Fetch)
	reply.Message = strings.Join(slices.DeleteFunc(slices.Concat([]string{result.Message}, lowered, result.Hints),
		func(text string) bool { return text == "" }), "; ")
	status := http.StatusOK
	// A trainer takes anything but this status for a wrong program, and tries again on it.
	if result.Starved || result.Status == jail.StatusCanceled || fault.Is[*jail.SetupError](err) {
		status, reply.Status = http.StatusGatewayTimeout, "SandboxError"
	}
	x.reply(status, reply)
}

// job lowers a limit to the flags', where gojail's own route would refuse it.
func (r *fusionRequest) job(flags jail.Limits) (job jail.Job, lowered []string) {
	within := func(field string, number json.Number, unit, most int64, flag string) int64 {
		const highest = 1 << 62
		asked, _ := number.Float64() // 0 if there is none
		if most > 0 && asked*float64(unit) > float64(most) {
			lowered = append(lowered, fmt.Sprintf("%s is lowered from %v to %v: raise it with --%s", field, asked, float64(most)/float64(unit), flag))
			return most
		}
		return int64(min(max(asked, 0)*float64(unit), highest)) // 0 is the flag's
	}
	job = jail.Job{Code: *r.Code, Language: strings.TrimSpace(r.Language), Stdin: []byte(r.Stdin), Fetch: r.Fetch, Files: map[string][]byte{}}
	job.Limits.Memory = within("memory_limit_MB", r.MemoryMB, 1<<20, flags.Memory, "memory")
	job.Limits.Timeout = time.Duration(within("run_timeout", r.RunTimeout, int64(time.Second), int64(flags.Timeout), "timeout"))
	job.Limits.CompileTimeout = time.Duration(
		within("compile_timeout", r.CompileTimeout, int64(time.Second), int64(flags.CompileTimeout), "compile-timeout"))
	for name, content := range r.Files {
		if content != nil {
			job.Files[name] = content
		}
	}
	return job, lowered
}

func fusionReplyOf(result *jail.Result, fetched []string) fusionReply {
	reply := fusionReply{Status: "Failed", Compile: fusionRunOf(result.Compile), Files: map[string][]byte{}}
	switch result.Status {
	case jail.StatusError, jail.StatusDenied, jail.StatusCanceled:
		reply.Status = "SandboxError"
		return reply
	case jail.StatusExited:
		if result.ExitCode == 0 {
			reply.Status = "Success"
		}
	}
	if result.Compile == nil || result.Compile.Succeeded() {
		reply.Run = fusionRunOf(result)
	}
	for _, file := range result.Files {
		if file.Content != nil && slices.Contains(fetched, file.Path) {
			reply.Files[file.Path] = file.Content
		}
	}
	return reply
}

func fusionRunOf(result *jail.Result) *fusionRun {
	if result == nil {
		return nil
	}
	run := &fusionRun{Status: "TimeLimitExceeded", Seconds: result.Usage.WallMS / 1000, Stdout: result.Stdout, Stderr: result.Stderr}
	if result.Status != jail.StatusTimeout && result.Status != jail.StatusCPULimit {
		run.Status, run.ReturnCode, run.Stderr = "Finished", new(result.ExitCode), cmp.Or(result.Stderr, result.Message)
	}
	return run
}
