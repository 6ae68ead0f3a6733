// Package phase lets `gojail bench` time the parts of a run.
package phase

import "context"

type key struct{}

// Observe returns a context whose runs call ended at the end of each phase.
func Observe(ctx context.Context, ended func(phase string)) context.Context {
	return context.WithValue(ctx, key{}, ended)
}

// End marks the end of a phase.
func End(ctx context.Context, phase string) {
	if ended, ok := ctx.Value(key{}).(func(string)); ok {
		ended(phase)
	}
}
