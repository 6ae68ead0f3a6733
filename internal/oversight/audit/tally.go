package audit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// The bounds of a history.
const (
	historyAge    = time.Hour
	harmlessRuns  = 100 // only the latest are kept
	unmergedRuns  = 100 // for each set of labels and status; older denials are merged by the minute
	maxDenials    = 10_000
	maxLabelBytes = 4 << 20
)

// Past is an ended run as a policy sees it, or several alike that ended within a minute.
type Past struct {
	Time              time.Time         `json:"time"` // of the latest
	UID               int               `json:"uid"`
	Status            string            `json:"status"`
	Labels            map[string]string `json:"labels"`
	DeniedConnections int               `json:"denied_connections"`
	Count             int               `json:"count"`
}

func (p Past) hasDenial() bool { return p.Status == "denied" || p.DeniedConnections > 0 }

// kind is the same for runs that may be merged.
func (p Past) kind() string {
	kind := strconv.AppendQuote(strconv.AppendInt(nil, int64(p.UID), 10), p.Status)
	for _, key := range slices.Sorted(maps.Keys(p.Labels)) {
		kind = strconv.AppendQuote(strconv.AppendQuote(kind, key), p.Labels[key])
	}
	return string(kind)
}

func byTime(a, b Past) int { return a.Time.Compare(b.Time) }

func insertByTime(runs []Past, run Past) []Past {
	at, _ := slices.BinarySearchFunc(runs, run, byTime)
	return slices.Insert(runs, at, run)
}

// A tally holds the latest harmless runs and every denial, in bounded space. Runs may come in any order.
type tally struct {
	harmless       []Past
	denials        map[string][]Past // by kind
	entries, bytes int               // of denials
	overflow       time.Time         // the latest denial that there was no room for
}

func (t *tally) add(run Past) {
	if !run.hasDenial() {
		if run.Status != BetweenSteps { // which is not a run
			t.harmless = insertByTime(t.harmless, run)
			t.harmless = t.harmless[max(len(t.harmless)-harmlessRuns, 0):]
		}
		return
	}
	kind := run.kind()
	if t.entries >= maxDenials || t.bytes+len(kind) > maxLabelBytes {
		t.overflowAt(run.Time)
		return
	}
	t.setDenials(kind, mergeOldest(insertByTime(t.denials[kind], run)))
}

func (t *tally) overflowAt(at time.Time) {
	if at.After(t.overflow) {
		t.overflow = at
	}
}

func (t *tally) setDenials(kind string, runs []Past) {
	added := len(runs) - len(t.denials[kind])
	t.entries += added
	t.bytes += added * len(kind)
	if len(runs) == 0 {
		delete(t.denials, kind)
		return
	}
	if t.denials == nil {
		t.denials = map[string][]Past{}
	}
	t.denials[kind] = runs
}

func mergeOldest(runs []Past) []Past {
	for i := len(runs) - unmergedRuns - 1; i > 0; i-- {
		if older := runs[i-1]; older.Time.Unix()/60 == runs[i].Time.Unix()/60 {
			runs[i].Count += older.Count
			runs[i].DeniedConnections += older.DeniedConnections
			runs = slices.Delete(runs, i-1, i)
		}
	}
	return runs
}

func (t *tally) addAll(runs []Past, overflow time.Time) {
	for _, run := range runs {
		t.add(run)
	}
	t.overflowAt(overflow)
}

func (t *tally) forgetBefore(since time.Time) {
	recent := func(runs []Past) []Past {
		at, _ := slices.BinarySearchFunc(runs, Past{Time: since}, byTime)
		return runs[at:]
	}
	t.harmless = recent(t.harmless)
	for kind, runs := range t.denials {
		t.setDenials(kind, recent(runs))
	}
}

// list is in no particular order.
func (t *tally) list() []Past {
	runs := append(make([]Past, 0, len(t.harmless)+t.entries), t.harmless...)
	for _, alike := range t.denials {
		runs = append(runs, alike...)
	}
	return runs
}

// complete fails if a denial that still counts is missing.
func (t *tally) complete(since time.Time) error {
	if t.overflow.Before(since) {
		return nil
	}
	return fmt.Errorf("the last hour's denials do not fit in a history (%d entries, 4 MiB of labels): "+
		"wait until %s, or start again with another --audit FILE", maxDenials, localTime(t.overflow.Add(historyAge)))
}
