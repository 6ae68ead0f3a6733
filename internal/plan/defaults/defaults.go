// Package defaults holds the defaults that package jail applies and a front end describes,
// other than jail.DefaultLimits.
package defaults

import "time"

// The values of options that are not set.
const (
	TmpfsSize   = 64 << 20
	MaxSessions = 16
	SessionIdle = 10 * time.Minute
)
