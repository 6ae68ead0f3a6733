package main

import (
	"context"
	"os/signal"

	"github.com/gojail/gojail/internal/front/session"
	"github.com/gojail/gojail/internal/keepwarm"
)

// helperNamed returns the life of the process that --keep-warm or --session leaves, or nil.
func helperNamed(name string) func(context.Context) error {
	switch name {
	case keepwarm.HelperName:
		return keepwarm.Serve
	case session.HelperName:
		return session.Serve
	}
	return nil
}

func help(serve func(context.Context) error) int {
	ctx, stop := signal.NotifyContext(context.Background(), endingSignals()...)
	defer stop()
	if err := serve(ctx); err != nil {
		return fail(err)
	}
	return 0
}
