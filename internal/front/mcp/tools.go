package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/rootfs"
)

type tools struct {
	pool       *jail.Pool
	workdir    string
	patch      *options.PatchFile // or nil
	places     chan struct{}      // as many as the pool has, so that runs wait here and not in it
	unread     *tally
	steps      stepQueue
	background backgroundTable
	standing   standingWarnings
}

func newTools(pool *jail.Pool, spec *jail.Spec, patch *options.PatchFile, unread *tally) *tools {
	return &tools{
		pool: pool, workdir: cmp.Or(spec.Dir, rootfs.Home), patch: patch,
		places: make(chan struct{}, pool.Jobs()), unread: unread,
		steps: stepQueue{sessions: map[string]*sessionQueue{}, filesLast: sessionsLast(spec)},
	}
}

// runInput is what both kinds of run take.
type runInput struct {
	Session    string            `json:"session"`
	Workdir    string            `json:"workdir"`
	Background bool              `json:"background"`
	Stdin      string            `json:"stdin"`
	Files      map[string]string `json:"files"`
	Timeout    float64           `json:"timeout_seconds"`
}

type codeInput struct {
	Language string `json:"language"`
	Code     string `json:"code"`
	Block    string `json:"block"`
	judgingInput
	runInput
}

type commandInput struct {
	Command []string `json:"command"`
	runInput
}

type closeInput struct {
	Session string `json:"session"`
}

type closeOutput struct {
	Closed bool `json:"closed" jsonschema:"false if no session had that name"`
}

func (t *tools) runCode(ctx context.Context, in codeInput) outcome {
	job := jail.Job{Reply: in.Code, Block: cmp.Or(in.Block, "all"), Language: strings.TrimSpace(in.Language)}
	if job.Language == "" && in.Session != "" { // Python's block wins over the shell's that installs its packages
		if _, _, err := jail.ExtractCode(in.Code, "python"); err == nil {
			job.Language = "python"
		}
	}
	in.addTo(&job)
	return t.run(ctx, job, in.runInput)
}

func (t *tools) runCommand(ctx context.Context, in commandInput) outcome {
	result := t.run(ctx, jail.Job{Command: in.Command}, in.runInput)
	if result.Status == jail.StatusError && strings.Contains(in.Command[0], " ") {
		result.Hints = append(result.Hints, `give each argument as an item of its own, or use a shell: ["sh", "-c", "..."]`)
	}
	return result
}

func (t *tools) run(ctx context.Context, job jail.Job, in runInput) (result outcome) {
	job.Session, job.Dir, job.Background, job.Limits.Timeout = in.Session, in.Workdir, in.Background, seconds(in.Timeout)
	switch {
	case job.Session == "":
		result = t.runInPlace(ctx, ctx, job, in)
	case job.Background:
		result = t.runInBackground(ctx, job, in)
	default:
		result = t.steps.run(ctx, job.Session, func(step context.Context) outcome { return t.runInPlace(step, ctx, job, in) })
	}
	if result.Status == jail.StatusTimeout && in.Timeout > 0 {
		result.Hints = slices.Insert(result.Hints, 0,
			"this call's timeout_seconds set that limit: leave it out to get the server's")
	}
	result.isStep = job.Session != ""
	result.Warnings = t.standing.untold(ctx, result.Warnings)
	return result
}

func seconds(count float64) time.Duration {
	const longest = 1e9 // more would overflow
	return time.Duration(min(count, longest) * float64(time.Second))
}

// runInPlace starts nothing for a client that has stopped reading, since the results would pile up.
// It keeps its place until the call's own context ends, by when the reply counts as unread.
func (t *tools) runInPlace(ctx, call context.Context, job jail.Job, in runInput) outcome {
	select {
	case t.places <- struct{}{}:
		defer context.AfterFunc(call, func() { <-t.places })
	case <-ctx.Done(): // the pool starts nothing then, and says so
	}
	t.unread.awaitRoom(ctx, 0, unreadToStart)
	result, _ := t.pool.Run(ctx, in.fill(job)) // the result has the error's message
	return outcomeOf(result)
}

// fill makes copies, so it is left until the job can start.
func (in *runInput) fill(job jail.Job) jail.Job {
	job.Stdin, job.Files = []byte(in.Stdin), make(map[string][]byte, len(in.Files))
	for name, content := range in.Files {
		job.Files[name] = []byte(content)
	}
	return job
}

func (t *tools) closeSession(_ context.Context, _ *mcp.CallToolRequest, in closeInput) (*mcp.CallToolResult, closeOutput, error) {
	hadSteps := t.steps.cancel(in.Session)
	closed, outcome := t.pool.CloseSession(in.Session) || hadSteps, "The session %.100q is closed."
	t.background.forget(in.Session)
	if !closed {
		outcome = "No session is named %.100q: it has ended already, or never began."
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(outcome,
		in.Session)}}}, closeOutput{closed}, nil
}
