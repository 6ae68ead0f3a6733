// Package session runs the steps of `gojail --session` in a helper, which holds one jail.Session.
//
//	gojail                                 helper
//	checks who listens                     checks who calls
//	                              <------- its version; or it hangs up, since it is ending
//	its three streams; a request --------> compares the flags with the session's
//	                              <------- a reply with the ports, once the program runs
//	a byte for each signal --------------> passes it on; cancels the step if the caller hangs up
//	                              <------- a reply when the step has ended, and then one with its Result
//
// Nothing is asked before the version has come, so a step that finds no helper can look again, and none runs twice.
package session

import (
	"time"

	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/jail"
)

// HelperName is the argv[0] that makes the command a session's helper.
const HelperName = "gojail-session"

var kind = helper.Kind{Name: HelperName, Scope: "session/", Limit: 64}

// version changes with a request or a reply, since a helper may outlast an upgrade.
const version = 1

const backlog = 128

type request struct {
	Name string
	Spec jail.Spec // without its streams, and without these, which need not be UTF-8:
	Args [][]byte
	Env  [][]byte
	Code []byte

	Idle                      time.Duration // 0 if it was not given
	Close, AsJSON             bool
	HasStdin, MergesItsStderr bool
}

type reply struct {
	Ports    map[int]int  `json:",omitempty"`
	HasEnded bool         `json:",omitempty"`
	Dir      string       `json:",omitempty"`
	Result   *jail.Result `json:",omitempty"` // without what has gone to the streams
}

func convert[To, From string | []byte](list []From) (converted []To) {
	for _, item := range list {
		converted = append(converted, To(item))
	}
	return converted
}
