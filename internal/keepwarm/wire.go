// Package keepwarm lets separate runs of the command take boxes that a helper has built ahead.
//
//	run                                    helper
//	checks who listens                     checks who calls
//	request: idle time, identity --------> compares it with its own
//	                              <------- answer; with lent, the terms and descriptors of a box
//	starts and supervises the program
//	hangs up ----------------------------> removes the box, and builds another
//
// So a run keeps its own streams, signals, policy and audit record, and the helper sees no code or data.
// A program starts only on its run's word, so whatever becomes of the helper, it cannot start twice.
package keepwarm

import (
	"time"

	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/plan"
)

// HelperName is the argv[0] that makes the command a helper.
const HelperName = "gojail-warm"

// The limit holds however many different jails a user's runs have.
var kind = helper.Kind{Name: HelperName, Limit: 16}

// An order is what a helper reads from its stdin.
type order struct {
	Warm     plan.Warm
	Identity []byte
	Idle     time.Duration
}

// A request precedes the identity.
type request struct {
	Idle   time.Duration
	Length int64
}

// The first byte of an answer.
const (
	lent    = 'L'
	another = 'A' // the identity is not this helper's
	retired = 'R' // its name is free for a successor
	refused = 'N'
)
