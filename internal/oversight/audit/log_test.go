package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// ids returns the run ids in some JSON Lines, every one of which must be whole.
func ids(t *testing.T, text string) (all []string) {
	t.Helper()
	for line := range strings.Lines(text) {
		all = append(all, decoded(t, []byte(line))["run_id"].(string))
	}
	return all
}

func wantIDs(t *testing.T, text string, want ...string) {
	t.Helper()
	if got := ids(t, text); !slices.Equal(got, want) {
		t.Errorf("runs %q, want %q", got, want)
	}
}

func appendText(t *testing.T, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(t, err)
	_, err = f.WriteString(text)
	must(t, errors.Join(err, f.Close()))
}

// Each Log has its own open file description, so two of them contend as two processes do.
func TestConcurrentWritersLoseNothingAcrossRotations(t *testing.T) {
	const logs, goroutines, records, size = 6, 2, 25, 10_000
	path := logPath(t)
	var writers sync.WaitGroup
	for i := range logs {
		l := mustOpen(t, path)
		l.rotateAt = logs * goroutines * records * size / 4
		for j := range goroutines {
			writers.Go(func() {
				for k := range records {
					if err := l.Start(&Start{RunID: fmt.Sprint(i, j, k), Code: strings.Repeat("x", size)}); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	writers.Wait()
	var all []string
	for age := range rotatedKept + 1 {
		all = append(all, ids(t, contents(t, generation(path, age)))...)
	}
	slices.Sort(all)
	if n := len(slices.Compact(all)); n != logs*goroutines*records {
		t.Errorf("%d records survive", n)
	}
}

func TestRetention(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	l.rotateAt = 1
	for i := range 8 {
		must(t, l.Start(&Start{RunID: fmt.Sprint(i)}))
	}
	names, _ := filepath.Glob(path + "*")
	var kept string
	for _, name := range names {
		kept += contents(t, name)
	}
	wantIDs(t, kept, "7", "6", "5", "4", "3")
}

func TestRotatesAt64MiB(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	must(t, os.Truncate(path, 64<<20))
	must(t, l.Start(&Start{RunID: "new"}))
	wantIDs(t, contents(t, path), "new")
}

func TestFollowsARemovedOrTruncatedLog(t *testing.T) {
	for _, disturb := range []func(string) error{
		func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		func(path string) error { return os.Rename(path, path+".old") },
		func(path string) error { return os.Truncate(path, 0) },
	} {
		path := logPath(t)
		l := mustOpen(t, path)
		must(t, l.Start(&Start{RunID: "a"}))
		must(t, disturb(path))
		must(t, l.Start(&Start{RunID: "b"}))
		wantIDs(t, contents(t, path), "b")
	}
}

func TestATornRecordHarmsNoOther(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	must(t, l.Start(&Start{RunID: "a"}))
	torn := string(fullEnd().encode(0)[1:300])
	appendText(t, path, torn)
	must(t, l.Start(&Start{RunID: "b"}))
	wantIDs(t, strings.Replace(contents(t, path), torn+"\n", "", 1), "a", "b")
}

func TestAStuckLockStopsRotationButNotRecords(t *testing.T) {
	t.Parallel()
	path := logPath(t)
	l, stuck := mustOpen(t, path), mustOpen(t, path)
	l.rotateAt = 1
	stuck.lock()
	must(t, l.Start(&Start{RunID: "a"}))
	must(t, l.Start(&Start{RunID: "b"}))
	stuck.unlock()
	must(t, l.Start(&Start{RunID: "c"}))
	wantIDs(t, contents(t, path+".1"), "a", "b")
}

func TestFailedWritesAreErrors(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	defer full.Close()
	l := mustOpen(t, fmt.Sprint("/dev/fd/", full.Fd()))
	if err := l.Start(fullStart()); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("on a full device: %v", err)
	}
	wantError(t, l.append(make([]byte, maxRecord+1)), "over 64 MiB")
	must(t, l.Close())
	if err := l.End(fullEnd()); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestNamedPipe(t *testing.T) {
	t.Parallel()
	path := logPath(t)
	must(t, unix.Mkfifo(path, 0o600))
	must(t, os.Chmod(path, 0o640))
	l := mustOpen(t, path)
	l.rotateAt = 1
	if err := l.Start(&Start{RunID: "unread"}); !errors.Is(err, unix.EPIPE) {
		t.Errorf("with no reader: %v", err)
	}
	pipe, err := os.Open(path)
	must(t, err)
	defer pipe.Close()
	must(t, l.Start(&Start{RunID: "a"}))
	wantError(t, l.End(flood("stalled")), "stopped reading")
	read := make(chan string)
	go func() { data, _ := io.ReadAll(pipe); read <- string(data) }()
	must(t, l.End(flood("b")))
	must(t, l.Close())
	lines := slices.Collect(strings.Lines(<-read))
	wantIDs(t, lines[0]+lines[2], "a", "b")
	wantMode(t, path, os.ModeNamedPipe|0o640)
}

func BenchmarkOneRun(b *testing.B) {
	path, start, end := logPath(b), fullStart(), fullEnd()
	for b.Loop() {
		l, err := Open(path)
		must(b, err)
		must(b, errors.Join(l.Start(start), l.End(end), l.Close()))
	}
}
