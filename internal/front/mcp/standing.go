package mcp

import (
	"context"
	"slices"
	"sync"

	"github.com/gojail/gojail/internal/run"
)

// standingWarnings are those about the host that the model has read.
type standingWarnings struct {
	mutex sync.Mutex
	told  []string
}

// untold leaves them out. A client discards the result of a call that it has canceled, so that one tells nothing.
func (s *standingWarnings) untold(call context.Context, warnings []string) (rest []string) {
	const maxRemembered = 64
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, warning := range warnings {
		switch {
		case slices.Contains(s.told, warning):
		case run.IsStanding(warning) && call.Err() == nil && len(s.told) < maxRemembered:
			s.told = append(s.told, warning)
			rest = append(rest, warning+" (later results do not repeat this)")
		default:
			rest = append(rest, warning)
		}
	}
	return rest
}
