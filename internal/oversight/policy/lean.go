//go:build lean

package policy

import (
	"context"
	"errors"
)

var errLean = errors.New("--policy: this lean build of gojail has no OPA client: build it without -tags lean")

// Engine is never made by the lean build, which leaves out net/http for the sake of its start.
type Engine struct{}

// Open fails.
func Open(context.Context, string) (*Engine, error) { return nil, errLean }

// Decide fails.
func (*Engine) Decide(context.Context, Input) (Decision, error) { return Decision{}, errLean }

// Close does nothing.
func (*Engine) Close() {}
