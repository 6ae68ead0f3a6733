package pool

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/stdio"
)

type attachment struct{ stdin io.Reader }

type attachmentKey struct{}

// Attach returns a context under which a session's step stands in for a run from the command line. stdin may be nil.
func Attach(ctx context.Context, stdin io.Reader) context.Context {
	return context.WithValue(ctx, attachmentKey{}, attachment{stdin})
}

func attach(ctx context.Context, job *plan.Job) (err error) {
	attached, isAttached := ctx.Value(attachmentKey{}).(attachment)
	if job.IsAttached = isAttached; attached.stdin == nil || job.RunsNothing() {
		return nil
	}
	if !job.IsPython() {
		job.Input = attached.stdin
		return nil
	}
	job.Stdin, err = readAll(ctx, attached.stdin)
	return err
}

// readAll is for the interpreter, which gets a step's input with its code.
func readAll(ctx context.Context, source io.Reader) ([]byte, error) {
	const limit = 64 << 20
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	defer writer.Close()
	input, err := stdio.CopyInput(writer, source, 0, func() { _ = writer.Close() })
	if err != nil {
		return nil, fmt.Errorf("cannot read stdin: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()
	all, _ := io.ReadAll(io.LimitReader(reader, limit+1))
	switch _, err = input.Finish(); {
	case ctx.Err() != nil:
		return nil, fault.Canceled(ctx)
	case err != nil:
		return nil, fmt.Errorf("cannot read stdin: %w", err)
	case len(all) > limit:
		return nil, fault.Invalid("a Python step takes 64 MiB on stdin at most: run python as a command")
	}
	return all, nil
}
