// Package mcp is the command `gojail mcp`, which serves jails to agents over the Model Context Protocol.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/helptext"
	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/jail"
)

const exitFailure = 125

const usage = `gojail mcp [flags]

Serves tools to an MCP client, on stdin and stdout, until stdin closes. They run code and
commands, and read, edit and diff a session's files. The flags describe every jail: no tool
call can widen them.

Examples:
  gojail mcp
  gojail mcp --python /opt/venv/bin/python --preload pandas -m 1g --timeout 60s -v /srv/data:/data
  gojail mcp --preset build -v /src/app:/work:cow -w /work --patch /src/app.patch`

type command struct {
	flags            *pflag.FlagSet
	pool             *options.Pool
	alwaysStructured bool
	version          string
}

// Command returns the flags, and the function that takes the arguments after "mcp" and returns the exit code.
func Command(version string) (*pflag.FlagSet, func(args []string) int) {
	c := &command{flags: options.NewFlagSet(usage), version: version}
	c.pool = options.AddPool(c.flags)
	c.pool.Jail.AddPatch()
	c.flags.BoolVar(&c.alwaysStructured, "always-structured", false,
		"send structuredContent even beside images, which some clients then hide")
	return c.flags, c.run
}

func (c *command) run(args []string) (exitCode int) {
	switch err := options.Parse(c.flags, args); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Print(helptext.Command(c.flags))
		return 0
	case err != nil:
		return fail(err)
	case c.flags.NArg() > 0:
		return fail(fmt.Errorf("mcp takes only flags, not %.60q: the client says what to run", c.flags.Arg(0)))
	}
	spec, poolOptions, err := c.pool.Spec()
	if err != nil {
		return fail(err)
	}
	patch, err := c.pool.Jail.OpenPatch(&spec, true)
	if err != nil {
		return fail(err)
	} else if patch != nil && patch.IsStream() {
		return fail(errors.New("mcp replaces its --patch at each show_changes: name a file"))
	}
	ctx, stop := untilSignal()
	defer stop(nil)
	spec.LeaveFiles = true
	pool, err := jail.NewPool(ctx, spec, poolOptions)
	if err == nil {
		defer pool.Close() // kills what is running
		client := newTransport(os.Stdin, os.Stdout)
		err = serve(ctx, c.newServer(newTools(pool, &spec, patch, &client.unread), spec, poolOptions), client)
	}
	if received, ok := errors.AsType[signalError](context.Cause(ctx)); ok {
		return 128 + int(received)
	} else if err != nil {
		return fail(err)
	}
	return 0
}

// serve does not wait for the server to wind down: closing the pool is quicker.
func serve(ctx context.Context, server *mcp.Server, client *transport) error {
	if stdio.IsTerminal(os.Stdin) {
		note("waiting for an MCP client's messages; " +
			"put this command in the client's configuration, and press Ctrl-D to leave")
	}
	go func() { client.end(server.Run(ctx, client)) }()
	select {
	case err := <-client.ended:
		return err
	case <-ctx.Done():
		return nil
	}
}

type signalError syscall.Signal

func (s signalError) Error() string { return "the server was " + syscall.Signal(s).String() }

func untilSignal() (context.Context, context.CancelCauseFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a failed write cleans up; the signal would not
	ctx, stop := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, s := range [...]os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	go func() { stop(signalError((<-signals).(syscall.Signal))) }()
	return ctx, stop
}

func fail(err error) int {
	note(err.Error())
	for _, hint := range jail.ResultOf(err).Hints {
		note("hint: " + hint)
	}
	return exitFailure
}

func note(text string) { fmt.Fprintln(os.Stderr, "gojail mcp:", printable.Text(text)) }
