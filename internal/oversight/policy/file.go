//go:build !lean

package policy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxPolicy   = 4 << 20
	openTimeout = 20 * time.Second
)

func openFile(ctx context.Context, path string) (*Engine, error) {
	rego, err := readPolicy(path)
	if err != nil {
		return nil, err
	}
	// Looked up once, so that a restart runs nothing that has appeared on PATH since.
	program, err := exec.LookPath("opa")
	if err != nil {
		return nil, errors.New("a Rego file needs the opa program on PATH: " +
			"install Open Policy Agent, or give an OPA server's URL")
	}
	private, err := newRestarter(ctx, func(ctx context.Context) (*server, error) {
		return serve(ctx, program, path, rego)
	})
	if err != nil {
		return nil, err
	}
	query := packagePath + "?" + strict
	return &Engine{client: client{dial: private.Dial}, source: path, query: query, private: private}, nil
}

// serve starts an OPA that has the policy.
func serve(ctx context.Context, program, path string, rego []byte) (*server, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, fmt.Errorf("opa was not ready within %v", openTimeout))
	defer cancel()
	server, err := startServer(ctx, program)
	if err != nil {
		return nil, err
	}
	// Uploaded, since on OPA's command line a path's colon or extension would change its meaning.
	if err := server.call(ctx, http.MethodPut, "/v1/policies/policy.rego", rego); err != nil {
		server.Close()
		return nil, fmt.Errorf("%s does not compile: %w", path, err)
	}
	return server, nil
}

func readPolicy(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: give a Rego file, or an OPA server's http[s]:// URL", err)
	}
	defer file.Close()
	rego, err := io.ReadAll(io.LimitReader(file, maxPolicy+1))
	switch {
	case err != nil:
		return nil, err
	case len(rego) > maxPolicy:
		return nil, fmt.Errorf("%s is larger than 4 MiB: load it into an OPA server, and give that URL", path)
	case !utf8.Valid(rego) || bytes.IndexByte(rego, 0) >= 0:
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", path)
	}
	// A comment that ended in a lone CR would swallow the rule after it.
	lineEnds := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	return []byte(lineEnds.Replace(strings.TrimPrefix(string(rego), "\ufeff"))), nil
}
