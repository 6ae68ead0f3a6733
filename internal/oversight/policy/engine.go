//go:build !lean

package policy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/oversight/endpoint"
)

const (
	packagePath   = "/v1/data/gojail"
	decideTimeout = 5 * time.Second
	maxReply      = 1 << 20

	// Otherwise a built-in function that fails makes its rule undefined, and a rule that denies would not.
	strict = "strict-builtin-errors=true"
)

// Engine is a connection to a policy. It is safe for concurrent use.
type Engine struct {
	client
	source  string // for messages: it holds no credentials
	query   string
	timeout time.Duration
	private *restarter // nil unless the server is our own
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
	engine.timeout = decideTimeout
	return engine, nil
}

func openURL(_ context.Context, source string) (*Engine, error) {
	server, err := endpoint.Parse(source)
	if err != nil {
		return nil, err
	}
	url := server.URL
	url.Path = cmp.Or(strings.TrimRight(url.Path, "/"), packagePath) // OPA answers a final slash with a redirect
	url.RawQuery = strings.TrimPrefix(url.RawQuery+"&"+strict, "&")
	return &Engine{
		client: client{server.Dial, url.Host, server.Authorization},
		source: url.Scheme + "://" + url.Host + url.EscapedPath(),
		query:  url.RequestURI(),
	}, nil
}

// Decide evaluates the policy. An error means that there is no decision, and must refuse.
func (e *Engine) Decide(ctx context.Context, input Input) (Decision, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, fmt.Errorf("no decision within %v", e.timeout))
	defer cancel()
	decision, err := e.decide(ctx, input)
	if err != nil {
		return Decision{}, fmt.Errorf("the policy %s failed: %w", e.source, cmp.Or(context.Cause(ctx), err))
	}
	return decision, nil
}

func (e *Engine) decide(ctx context.Context, input Input) (Decision, error) {
	body, err := json.Marshal(map[string]Input{"input": input})
	if err != nil {
		return Decision{}, err
	}
	reply, err := e.call(ctx, http.MethodPost, e.query, "application/json", body)
	if err != nil {
		if e.private != nil {
			e.private.check()
		}
		return Decision{}, err
	}
	return parseDecision(reply)
}

// Close ends the processes that the engine started.
func (e *Engine) Close() {
	if e.private != nil {
		e.private.Close()
	}
}

// client is the way to an OPA server.
type client struct {
	dial                func(context.Context) (net.Conn, error) // with TLS, if that is needed
	host, authorization string
}

// call makes one request on a connection of its own, whose closing also cancels OPA's work.
func (c client) call(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, "http://opa"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Host, request.Header = c.host, http.Header{"Content-Type": {contentType}, "User-Agent": nil}
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	// Dialled here, since a Transport would go on dialling after ctx has ended.
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxReply,
	}
	response, err := transport.RoundTrip(request)
	if err != nil { // it may quote the answer, and that the credentials
		return nil, errors.New("the server closed the connection, or its answer is not HTTP")
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case len(reply) > maxReply:
		return nil, fmt.Errorf("the reply is larger than %d KiB", maxReply>>10)
	case err == nil && response.StatusCode != http.StatusOK:
		return nil, parseFailure(response.StatusCode, reply)
	}
	return reply, err
}
