package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/jail"
)

type object = map[string]any

const closeTool = "close_session"

type tools struct {
	pool   *jail.Pool
	places chan struct{} // as many as the pool has, so that runs wait here and not in it
	unread *tally
	steps  stepQueue
}

func newTools(pool *jail.Pool, unread *tally) *tools {
	return &tools{
		pool: pool, places: make(chan struct{}, pool.Jobs()), unread: unread,
		steps: stepQueue{sessions: map[string]*sessionQueue{}},
	}
}

// runInput is what both kinds of run take.
type runInput struct {
	Stdin   string            `json:"stdin"`
	Files   map[string]string `json:"files"`
	Timeout float64           `json:"timeout_seconds"`
}

type codeInput struct {
	Language string `json:"language"`
	Code     string `json:"code"`
	Session  string `json:"session"`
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

func (c *command) newServer(t *tools, spec jail.Spec, options jail.PoolOptions) *mcp.Server {
	walls := describeJail(spec)
	server := mcp.NewServer(
		&mcp.Implementation{Name: "gojail", Version: c.version},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}},
	)
	reach := &mcp.ToolAnnotations{
		DestructiveHint: new(spec.OutputDir != "" ||
			slices.ContainsFunc(spec.Volumes, func(v jail.Volume) bool { return v.Mode == jail.ReadWrite })),
		OpenWorldHint: new(len(spec.Network.AllowHosts) > 0),
	}
	addRunTool(server, c.alwaysStructured, &mcp.Tool{
		Name: "run_code", Title: "Run code in a jail", Annotations: reach,
		Description: "Runs code in a Linux jail, and returns what it printed. " + describeSessions(options) + "\n" +
			describeLanguages(spec) + "\n" + walls,
		InputSchema: runSchema("code", object{
			"code":     text("The whole program, bare or in a Markdown fence."),
			"language": text("The code's language. By default the fence's, or else python."),
			"session":  text("Any name, to keep Python's variables and files for later calls that give the same name."),
		}),
	}, t.runCode)
	addRunTool(server, c.alwaysStructured, &mcp.Tool{
		Name: "run_command", Title: "Run a command in a jail", Annotations: reach,
		Description: "Runs a program in a fresh Linux jail, and returns what it printed. The jail has nothing from an earlier call or a session.\n" + walls,
		InputSchema: runSchema("command", object{"command": object{
			"type": "array", "items": object{"type": "string"}, "minItems": 1,
			"description": `The program and its arguments, such as ["ls", "-l"]. No shell reads them; for one, give ["sh", "-c", "..."].`,
		}}),
	}, t.runCommand)
	mcp.AddTool(server, &mcp.Tool{
		Name: closeTool, Title: "Close a session",
		Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		Description: "Ends a session of run_code: stops what it is running, and discards its variables and files.",
		InputSchema: schema("session", object{"session": text("The name that run_code was given.")}),
	}, t.closeSession)
	return server
}

// The input schemas are written out because inferred ones give a list the two types null
// and array, which not every model's API accepts.
func schema(required string, properties object) object {
	return object{"type": "object", "properties": properties, "required": []string{required},
		"additionalProperties": false}
}

func runSchema(required string, properties object) object {
	properties["stdin"] = text("The program's standard input.")
	properties["files"] = object{
		"type": "object", "additionalProperties": object{"type": "string"},
		"description": `Text files to write beneath /tmp first, by name: {"data.csv": "a,b\n1,2\n"}.`,
	}
	properties["timeout_seconds"] = object{"type": "number", "minimum": 0.001,
		"description": "A shorter time limit than the server's. A longer one is refused."}
	return schema(required, properties)
}

func text(description string) object { return object{"type": "string", "description": description} }

func (t *tools) runCode(ctx context.Context, in codeInput) outcome {
	in.Language = strings.TrimSpace(in.Language)
	if in.Language == "" && in.Session != "" {
		in.Language = "python"
	}
	code, language, err := jail.ExtractCode(in.Code, in.Language)
	if err != nil {
		return outcomeOf(jail.ResultOf(err))
	}
	return t.run(ctx, jail.Job{Code: code, Language: language, Session: in.Session}, in.runInput)
}

func (t *tools) runCommand(ctx context.Context, in commandInput) outcome {
	result := t.run(ctx, jail.Job{Command: in.Command}, in.runInput)
	if result.Status == jail.StatusError && strings.Contains(in.Command[0], " ") {
		result.Hints = append(result.Hints, `give each argument as an item of its own, or use a shell: ["sh", "-c", "..."]`)
	}
	return result
}

func (t *tools) run(ctx context.Context, job jail.Job, in runInput) (result outcome) {
	const longest = 1e9 // seconds; more would overflow
	job.Limits.Timeout = time.Duration(min(in.Timeout, longest) * float64(time.Second))
	start := func(step context.Context) outcome { return t.runInTurn(step, ctx, job, in) }
	if job.Session != "" {
		result = t.steps.run(ctx, job.Session, start)
	} else {
		result = start(ctx)
	}
	if result.Status == jail.StatusTimeout && in.Timeout > 0 {
		result.Hints = slices.Insert(result.Hints, 0,
			"this call's timeout_seconds set that limit: leave it out to get the server's")
	}
	return result
}

// runInTurn starts nothing for a client that has stopped reading, since the results would pile up.
// It keeps its place until the call's own context ends, by when the reply counts as unread.
func (t *tools) runInTurn(ctx, call context.Context, job jail.Job, in runInput) outcome {
	select {
	case t.places <- struct{}{}:
		defer context.AfterFunc(call, func() { <-t.places })
	case <-ctx.Done(): // the pool starts nothing then, and says so
	}
	t.unread.awaitRoom(ctx, 0, unreadToStart)
	job.Stdin, job.Files = []byte(in.Stdin), make(map[string][]byte, len(in.Files))
	for name, content := range in.Files {
		job.Files[name] = []byte(content)
	}
	result, _ := t.pool.Run(ctx, job) // the result has the error's message
	return outcomeOf(result)
}

func (t *tools) closeSession(_ context.Context, _ *mcp.CallToolRequest, in closeInput) (*mcp.CallToolResult, closeOutput, error) {
	hadSteps := t.steps.cancel(in.Session)
	closed, outcome := t.pool.CloseSession(in.Session) || hadSteps, "The session %.100q is closed."
	if !closed {
		outcome = "No session is named %.100q: it has ended already, or never began."
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(outcome,
		in.Session)}}}, closeOutput{closed}, nil
}
