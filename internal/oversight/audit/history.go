package audit

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// History follows what this user's runs did in the last hour. It is safe for concurrent use.
type History struct {
	path string // of a log that can be read back, or empty
	uid  int

	mu       sync.Mutex
	logged   tally
	through  bookmark // the newest record in logged
	unlogged tally
}

// NewHistory returns the history in a log. That of a nil log, a pipe or a device has only what it is told.
func NewHistory(l *Log) *History {
	h := &History{uid: os.Getuid()}
	if l != nil && l.file.regular {
		h.path = l.file.path
	}
	return h
}

// Ended tells the history of a run, and whether its record was written to the log.
func (h *History) Ended(e *End, written bool) {
	if written && h.path != "" {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unlogged.add(Past{time.Now(), h.uid, e.Status, maps.Clone(e.Labels), e.DeniedConnections, 1})
}

// Runs returns the latest harmless runs and all that have a denial, oldest first. It fails rather than
// leave a denial out. After the first call it reads only the records that are new.
func (h *History) Runs() ([]Past, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	since := time.Now().Add(-historyAge)
	h.logged.forgetBefore(since)
	h.unlogged.forgetBefore(since)
	if err := h.catchUp(since); err != nil {
		return nil, err
	}
	if err := errors.Join(h.logged.complete(since), h.unlogged.complete(since)); err != nil {
		return nil, err
	}
	runs := append(h.logged.list(), h.unlogged.list()...)
	slices.SortFunc(runs, byTime)
	return runs, nil
}

func (h *History) catchUp(since time.Time) error {
	if h.path == "" {
		return nil
	}
	r, err := openReader(h.path)
	if errors.Is(err, fs.ErrNotExist) { // Deleted, and not yet written again.
		r, err = &reader{}, nil
	}
	if err != nil {
		return err
	}
	defer r.close()
	// Read last: whatever a rotation has dropped by now, it has saved before.
	saved, err := readSaved(h.path, since)
	if err != nil {
		return err
	}
	mine := func(uid int) bool { return uid == h.uid }
	found := r.scan(since, mine, h.through, saved.Through)
	if err := r.err(); err != nil {
		return err
	}
	if found.resumed {
		h.logged.addAll(found.list(), found.overflow)
	} else {
		found.addAll(saved.runs(since, mine), saved.Overflow)
		h.logged = found.tally
	}
	if found.newest != nil || !found.resumed {
		h.through = found.newest
	}
	return nil
}

// A bookmark is the beginning of a record, with its event, id and time. It stays good however files are rotated.
type bookmark []byte

const bookmarkSize = 128

func (b bookmark) isAt(head []byte) bool { return len(b) > 0 && bytes.HasPrefix(head, b) }

type scanned struct {
	tally
	newest  bookmark
	resumed bool // it ended at the bookmark known
}

// scan tallies the runs that ended since then, from the newest back to either bookmark.
func (r *reader) scan(since time.Time, wanted func(uid int) bool, known, saved bookmark) (found scanned) {
	const (
		sampling  = 64 // of the lines that add nothing, one in so many is parsed for its time
		oldEnough = 16 // old records in a row; one alone may be from a writer that was stopped
	)
	met, old := 0, 0
	for line := range r.lines() {
		if !trustedFile(line.part.info) {
			continue
		}
		head := line.head(glance)
		found.resumed = known.isAt(head)
		if found.resumed || saved.isAt(head) {
			break
		}
		met++
		if len(found.harmless) == harmlessRuns && met%sampling != 0 && line.whole && plainlyHarmless(head) {
			continue
		}
		s := line.summary()
		if s == nil {
			continue
		}
		if found.newest == nil {
			found.newest = bytes.Clone(line.head(bookmarkSize))
		}
		if s.Time.Before(since) {
			old++
			if old == oldEnough {
				break
			}
			continue
		}
		old = 0
		if s.Event == "end" && wanted(s.UID) {
			found.add(Past{s.Time, s.UID, s.Status, s.Labels, s.DeniedConnections, 1})
		}
	}
	return found
}

// trustedFile is false for one that another user may have put beside the log, in a shared directory.
func trustedFile(info fs.FileInfo) bool { return trusted(info.Sys().(*syscall.Stat_t).Uid) }

// plainlyHarmless spares most records the JSON parser. A label can make it say no, but never yes.
func plainlyHarmless(head []byte) bool {
	if bytes.HasPrefix(head, []byte(recordMark+`start"`)) {
		return true
	}
	fields, _, found := bytes.Cut(head, []byte(endDetailMark))
	return found && bytes.HasSuffix(fields, []byte(`,"denied_connections":0`)) &&
		!bytes.Contains(fields, []byte(`denied"`))
}
