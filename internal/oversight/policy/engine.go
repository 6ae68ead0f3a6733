// Package policy asks Open Policy Agent whether a run or a connection may go ahead.
//
//	engine, err := policy.Open(ctx, "agents.rego")
//	defer engine.Close()
//	decision, err := engine.Decide(ctx, policy.Input{Action: "run", Command: argv})
package policy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/httpwire"
)

const (
	packagePath   = "/v1/data/gojail"
	decideTimeout = 5 * time.Second
	maxReply      = 1 << 20
)

// Engine is a connection to a policy. It is safe for concurrent use.
type Engine struct {
	source  string // for messages: it holds no credentials
	dialer  httpwire.Dialer
	header  httpwire.Header
	query   string
	timeout time.Duration

	onFailure func() // nil unless the server is our own
}

// Open prepares the policy at source: a Rego file, for which it starts a private OPA
// server, or the URL of a server's data endpoint. ctx bounds only the opening.
func Open(ctx context.Context, source string) (*Engine, error) {
	open := openFile
	if strings.Contains(source, "://") {
		open = openURL
	}
	engine, err := open(ctx, source)
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	return engine, nil
}

func openURL(_ context.Context, source string) (*Engine, error) {
	endpoint, err := httpwire.ParseEndpoint(source)
	if err != nil {
		return nil, err
	}
	dialer, err := endpoint.Dialer()
	if err != nil {
		return nil, err
	}
	url := endpoint.URL
	url.Path = cmp.Or(strings.TrimRight(url.Path, "/"), packagePath) // OPA answers a final slash with a redirect
	engine := newEngine(url.Scheme+"://"+url.Host+url.EscapedPath(), dialer, url.Host, url.RequestURI())
	if endpoint.Authorization != "" {
		engine.header = append(engine.header, httpwire.Field{Name: "Authorization", Value: endpoint.Authorization})
	}
	return engine, nil
}

func newEngine(source string, dialer httpwire.Dialer, host, query string) *Engine {
	separator := "?"
	if strings.Contains(query, "?") {
		separator = "&"
	}
	return &Engine{
		source: source,
		dialer: dialer,
		header: httpwire.Header{{Name: "Host", Value: host}, {Name: "Connection", Value: "close"}},
		// Otherwise a built-in function that fails makes its rule undefined, and a rule that denies would not.
		query:   query + separator + "strict-builtin-errors=true",
		timeout: decideTimeout,
	}
}

// Decide evaluates the policy. An error means that there is no decision, and must refuse.
func (e *Engine) Decide(ctx context.Context, input Input) (Decision, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, fmt.Errorf("no decision within %v", e.timeout))
	defer cancel()
	decision, err := e.decide(ctx, input)
	if err != nil {
		return Decision{}, fmt.Errorf("the policy %s failed: %w", e.source, err)
	}
	return decision, nil
}

func (e *Engine) decide(ctx context.Context, input Input) (Decision, error) {
	body, err := json.Marshal(map[string]Input{"input": input})
	if err != nil {
		return Decision{}, err
	}
	reply, err := e.call(ctx, "POST", e.query, "application/json", body)
	if err != nil {
		if e.onFailure != nil {
			e.onFailure()
		}
		return Decision{}, err
	}
	return parseDecision(reply)
}

// call makes one request on a connection of its own, whose closing also cancels OPA's work.
func (e *Engine) call(ctx context.Context, method, path, contentType string, body []byte) (reply []byte, err error) {
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	conn, err := e.dialer.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	request := httpwire.Request{Method: method, Target: path, Length: httpwire.Length(len(body)),
		Header: append(httpwire.Header{{Name: "Content-Type", Value: contentType}}, e.header...)}
	if err := request.Write(conn, bytes.NewReader(body)); err != nil {
		return nil, err
	}
	in := bufio.NewReader(conn)
	response, err := httpwire.ReadResponse(in, method)
	for err == nil && response.Status < 200 {
		response, err = httpwire.ReadResponse(in, method)
	}
	if err != nil {
		return nil, err
	}
	if reply, err = response.Length.ReadAll(in, maxReply); err == nil && response.Status != 200 {
		return nil, parseFailure(response.Status, reply)
	}
	return reply, err
}

// Close ends the processes that the engine started.
func (e *Engine) Close() { e.dialer.Close() }
