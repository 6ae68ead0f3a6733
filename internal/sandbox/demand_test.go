package sandbox

import (
	"testing"
	"time"
)

func TestDemandNeverCountsATimeTwice(t *testing.T) {
	asleep := func(id string, wanted time.Duration) Thread { return Thread{ID: id, Wanted: wanted} }
	runnable := func(id string, wanted time.Duration, sleeps int64) Thread {
		return Thread{ID: id, Wanted: wanted, IsRunnable: true, Sleeps: sleeps}
	}
	// The looks are 10 apart.
	for name, c := range map[string]struct {
		looks  [][]Thread
		wanted time.Duration
	}{
		"a count from before the run": {[][]Thread{{asleep("a", 99)}, {asleep("a", 99)}}, 0},
		"a wait that never ends":      {[][]Thread{{runnable("a", 0, 1)}, {runnable("a", 0, 1)}, {runnable("a", 0, 1)}}, 20},
		"runnable only at the looks":  {[][]Thread{{runnable("a", 0, 1)}, {runnable("a", 1, 2)}, {runnable("a", 2, 3)}}, 2},
		"two at once":                 {[][]Thread{{asleep("a", 0), asleep("b", 0)}, {asleep("a", 8), asleep("b", 7)}}, 8},
		"one after another":           {[][]Thread{{asleep("a", 0), asleep("b", 0)}, {asleep("a", 8), asleep("b", 0)}, {asleep("b", 7)}, {asleep("c", 6)}}, 21},
		"a wait that is counted late": {[][]Thread{{asleep("a", 0), asleep("b", 0)}, {asleep("a", 8), runnable("b", 0, 1)}, {asleep("b", 9)}}, 9},
	} {
		var d Demand
		for i, threads := range c.looks {
			d.look(threads, time.Duration(10*(i+1)), 0)
		}
		if d.wanted != c.wanted {
			t.Errorf("%s: got %d, want %d", name, d.wanted, c.wanted)
		}
	}
}
