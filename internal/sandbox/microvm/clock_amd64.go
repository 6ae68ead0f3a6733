//go:build !lean

package microvm

import (
	"sync"
	"time"
)

func cycles() int64

// counterKHz is the rate of the processor's time stamp counter. An emulated guest has the same
// one, but no timer that is steady enough to measure it by.
var counterKHz = sync.OnceValue(func() int64 {
	sample := func() (at time.Time, count int64) {
		for try := 0; try < 100 && time.Since(at) > 10*time.Microsecond; try++ { // it may be interrupted
			at, count = time.Now(), cycles()
		}
		return at, count
	}
	begun, first := sample()
	time.Sleep(20 * time.Millisecond)
	ended, last := sample()
	return int64(float64(last-first) / ended.Sub(begun).Seconds() / 1000)
})
