package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/jail"
)

// These are the forms of Codapi's /v1/exec.
type (
	codapiRequest struct {
		Sandbox, Version, Command string
		Files                     map[string]string
	}
	codapiReply struct {
		ID       string `json:"id"`
		OK       bool   `json:"ok"`
		Duration int    `json:"duration"` // in milliseconds
		Stdout   string `json:"stdout"`
		Stderr   string `json:"stderr"`
	}
)

func refuseCodapi(x *exchange, status int, cause error) {
	x.reply(status, codapiReply{ID: "-", Stderr: cause.Error()})
}

func (s *Server) answerCodapi(x *exchange, body []byte) {
	var r codapiRequest
	if err := json.Unmarshal(body, &r); err != nil {
		refuseCodapi(x, http.StatusBadRequest, fmt.Errorf("this is not a request of Codapi's: %w", err))
		return
	}
	job, status, err := s.codapiJob(&r)
	if err != nil {
		refuseCodapi(x, status, err)
		return
	}
	result, err := s.run(x, job)
	reply := codapiReply{
		ID: job.Language + "_run_" + result.RunID, OK: result.Succeeded(), Duration: int(result.Usage.WallMS),
		Stdout: result.Stdout, Stderr: result.Stderr,
	}
	if result.Compile != nil && result.Compile.Succeeded() {
		reply.Duration += int(result.Compile.Usage.WallMS)
	}
	if !reply.OK {
		ending := cmp.Or(result.Message, fmt.Sprint("exit status ", result.ExitCode))
		reply.Stderr = strings.TrimPrefix(strings.TrimSuffix(reply.Stderr, "\n")+"\n"+ending, "\n")
	}
	switch {
	case fault.Is[*jail.SpecError](err):
		status = http.StatusBadRequest
	case result.Status == jail.StatusError:
		status = http.StatusInternalServerError
	}
	x.reply(status, reply)
}

// codapiJob takes a sandbox for a language. The code is the file without a name, or with the language's own.
func (s *Server) codapiJob(r *codapiRequest) (job jail.Job, status int, _ error) {
	language, err := s.languages.Lookup(cmp.Or(map[string]string{"gcc": "c"}[r.Sandbox], r.Sandbox))
	switch {
	case err != nil:
		return job, http.StatusNotFound, fmt.Errorf("unknown sandbox: %w", err)
	case r.Command != "run":
		return job, http.StatusNotFound, fmt.Errorf("unknown command %.40q: the only one is run", r.Command)
	case r.Version != "" && r.Version != "latest":
		return job, http.StatusNotFound, fmt.Errorf("unknown version %.40q: the host's is the only one, so leave that out", r.Version)
	}
	job.Language, job.Files = language.Name, map[string][]byte{}
	_, hasUnnamed := r.Files[""]
	for name, content := range r.Files {
		if name == "" || !hasUnnamed && (strings.EqualFold(name, language.File) || len(r.Files) == 1) {
			job.Code = content
		} else {
			job.Files[name] = []byte(content)
		}
	}
	if strings.TrimSpace(job.Code) == "" {
		return job, http.StatusBadRequest, errors.New(`empty request: put the code in files, under "" or "` + language.File + `"`)
	}
	return job, http.StatusOK, nil
}
