package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/batch"
	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/judge"
	"github.com/gojail/gojail/jail"
)

const batchUsage = `gojail batch [--jobs N] [flags]

Reads a JSON request from each line of stdin, and writes each result as soon as it is
ready, until stdin closes. A request has an id and either code (with a language), a
model's reply or a command; also stdin, env, workdir, files, files_base64, executable,
fetch, diff, labels, limits, stream and announce. With cases or tests it gets a verdict.
A session is one jail for many requests, which may have background, fork or close.
{"cancel": ID} ends an earlier request.

Examples:
  echo '{"id": 1, "code": "print(6 * 7)"}' | gojail batch
  gojail batch --preload numpy,pandas --timeout 2s < jobs.jsonl > results.jsonl
  gojail batch --resume results.jsonl < jobs.jsonl >> results.jsonl`

func batchCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet(batchUsage)
	flags.Bool("json", true, "") // always so
	flags.Lookup("json").Hidden = true
	resume := flags.String("resume", "", "skip the ids that an earlier batch has answered in `FILE`")
	described := options.AddPool(flags)
	return withParsed(flags, func([]string) int {
		if flags.NArg() > 0 {
			return fail(fmt.Errorf("batch reads its requests from stdin: gojail batch < %s", flags.Arg(0)))
		}
		spec, poolOptions, err := described.Spec()
		var earlier *batch.Earlier
		if err == nil && *resume != "" {
			earlier, err = batch.Resume(*resume, os.Stdout)
		}
		if err != nil {
			return fail(err)
		}
		return serveBatch(spec, poolOptions, earlier)
	})
}

func serveBatch(spec jail.Spec, poolOptions jail.PoolOptions, earlier *batch.Earlier) int {
	ctx, stop := context.WithCancelCause(judge.WithNotice(context.Background(), noteCache))
	defer stop(nil)
	received := stopOnSignal(stop)
	go stopWithCaller(stop)
	spec.LeaveFiles = true
	pool, err := jail.NewPool(ctx, spec, poolOptions)
	if err != nil {
		return report(jail.ResultOf(err), false)
	}
	defer pool.Close()

	status := newBatchStatus()
	server := batch.Server{Pool: pool, Answered: status.answered, Earlier: earlier}
	err = server.Serve(ctx, os.Stdin, status)
	status.finish(err == nil && ctx.Err() == nil, earlier)
	switch {
	case received.Load() != 0:
		return 128 + int(received.Load())
	case errors.Is(err, syscall.EPIPE) || errors.Is(context.Cause(ctx), errReaderGone):
		return 128 + int(syscall.SIGPIPE)
	case err != nil:
		return fail(err)
	}
	return 0
}
