//go:build !lean

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/config"
	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/front/serve"
	"github.com/gojail/gojail/internal/judge"
	"github.com/gojail/gojail/jail"
)

const serveUsage = `gojail serve [--listen ADDRESS] [flags]

Runs jobs for HTTP clients, each in a fresh jail, until it gets SIGTERM or Ctrl-C.
POST /v1/jobs takes a request of batch's, /run_code one of SandboxFusion's, and /v1/exec
one of Codapi's. The flags describe every jail: no request can widen them.

Examples:
  gojail serve
  curl -d '{"code": "print(6 * 7)"}' http://127.0.0.1:8080/v1/jobs
  gojail serve --listen 0.0.0.0:8080 --token-file token -m 1g`

func serveCommand() (*pflag.FlagSet, action) {
	var access serve.Access
	flags := options.NewFlagSet(serveUsage)
	address := flags.String("listen", "127.0.0.1:8080", "the `ADDRESS` to listen at; port 0 is a free one")
	tokenFile := flags.String("token-file", "", "ask each client for the token in `FILE`; needed beyond loopback")
	flags.StringArrayVar(&access.Origins, "allow-origin", nil, "let the web pages of `ORIGIN` call, as in https://example.org")
	described := options.AddPool(flags)
	return withParsed(flags, func([]string) int {
		if flags.NArg() > 0 {
			return fail(fmt.Errorf("serve takes only flags, not %.60q: an address goes in --listen", flags.Arg(0)))
		}
		spec, poolOptions, err := described.Spec()
		if err == nil && *tokenFile != "" {
			if access.Token, err = config.ReadToken(*tokenFile); err != nil {
				err = fmt.Errorf("--token-file %w", err)
			}
		}
		if err != nil {
			return fail(err)
		}
		listener, err := access.Listen(*address)
		if err != nil {
			return fail(err)
		}
		defer listener.Close()
		return serveHTTP(spec, poolOptions, access, listener)
	})
}

func serveHTTP(spec jail.Spec, poolOptions jail.PoolOptions, access serve.Access, listener net.Listener) int {
	ctx, kill := context.WithCancelCause(judge.WithNotice(context.Background(), noteCache))
	defer kill(nil)
	drain := drainOnSignal(kill)
	spec.LeaveFiles = true
	pool, err := jail.NewPool(drain, spec, poolOptions)
	if err != nil {
		return report(jail.ResultOf(err), false)
	}
	defer pool.Close()
	server := serve.New(pool, &spec)
	server.Access, server.Note = access, func(text string) { tell("gojail: warning: " + text + "\n") }
	tell("gojail: serving at http://" + listener.Addr().String() + "\n")
	if err := server.Serve(ctx, drain, listener); err != nil {
		return fail(err)
	}
	return 0
}

// drainOnSignal returns a context that ends with the first. The second kills.
func drainOnSignal(kill context.CancelCauseFunc) context.Context {
	signal.Ignore(syscall.SIGPIPE) // the server outlasts whoever reads its stderr
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, endingSignals()...)
	drain, begin := context.WithCancel(context.Background())
	go func() {
		<-signals
		begin()
		tell("gojail: finishing the requests that have come; a second signal kills their jobs\n")
		<-signals
		kill(errors.New("the server was told to end"))
	}()
	return drain
}
