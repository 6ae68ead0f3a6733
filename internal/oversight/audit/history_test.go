package audit

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func ended(agent, status string, denied int, age time.Duration) *End {
	at := time.Now().Add(-age)
	labels := map[string]string{"agent": agent}
	return &End{RunID: fmt.Sprint(at.UnixNano()), Time: at, Status: status, Labels: labels, DeniedConnections: denied}
}

func writeHarmless(t testing.TB, l *Log, n int) {
	t.Helper()
	for range n {
		end := ended("harmless", "exited", 0, 0)
		must(t, l.Start(&Start{RunID: end.RunID}))
		must(t, l.End(end))
	}
}

// wantDenials checks an agent's denied runs and connections, and returns the length of the history.
func wantDenials(t *testing.T, h *History, agent string, want [2]int) int {
	t.Helper()
	runs, err := h.Runs()
	must(t, err)
	var got [2]int
	for i, run := range runs {
		if i > 0 && run.Time.Before(runs[i-1].Time) {
			t.Errorf("run %d is out of order", i)
		}
		if run.Labels["agent"] != agent {
			continue
		}
		if run.Status == "denied" {
			got[0] += run.Count
		}
		got[1] += run.DeniedConnections
	}
	if got != want {
		t.Errorf("%.20s has %v denied runs and connections, want %v", agent, got, want)
	}
	return len(runs)
}

func TestHistoryHasTheCallersLastHour(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	agent := `,"denied_connections":0` + endDetailMark + strings.Repeat("long", 200)
	must(t, l.End(ended(agent, "denied", 1, 61*time.Minute)))
	must(t, l.End(ended(agent, "denied", 0, 59*time.Minute)))
	must(t, l.End(ended(agent, "exited", 10, time.Minute)))
	must(t, l.End(ended(agent, BetweenSteps, 100, 0)))
	appendText(t, path, string(ended(agent, "denied", 1000, 0).encode(l.uid+1))+recordMark+"torn")
	must(t, l.End(ended("a stopped writer", "exited", 0, 2*time.Hour)))
	must(t, l.End(ended(agent, BetweenSteps, 0, 0)))
	h := NewHistory(l)
	if n := wantDenials(t, h, agent, [2]int{1, 110}); n != 3 {
		t.Errorf("%d runs", n)
	}
	writeHarmless(t, l, 300)
	for _, h := range []*History{h, h, NewHistory(l)} {
		if n := wantDenials(t, h, agent, [2]int{1, 110}); n != 3+harmlessRuns {
			t.Errorf("%d runs", n)
		}
	}
}

func TestRotationWashesNoDenialOut(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	l.rotateAt = 4000
	attentive, idle := NewHistory(l), NewHistory(l)
	for i := 1; i <= 40; i++ {
		must(t, l.End(ended("a", "denied", 2, 0)))
		writeHarmless(t, l, i%13)
		wantDenials(t, attentive, "a", [2]int{i, 2 * i})
		wantDenials(t, NewHistory(l), "a", [2]int{i, 2 * i})
		if i%15 == 1 {
			wantDenials(t, idle, "a", [2]int{i, 2 * i})
		}
	}
	for range 2 { // as if killed before the files were renamed
		must(t, saveDenials(path, generation(path, rotatedKept)))
		wantDenials(t, NewHistory(l), "a", [2]int{40, 80})
	}
	writeHarmless(t, l, 100)
	wantDenials(t, idle, "a", [2]int{40, 80})

	must(t, os.WriteFile(path+savedSuffix, []byte("{"), 0o600))
	_, err := idle.Runs()
	wantError(t, err, "delete this file")
	must(t, os.Chtimes(path+savedSuffix, time.Time{}, time.Now().Add(-historyAge-time.Second)))
	wantDenials(t, NewHistory(l), "a", [2]int{})
}

func TestNoFloodWashesADenialOut(t *testing.T) {
	logs := map[string]*Log{"file": mustOpen(t, logPath(t)), "device": mustOpen(t, os.DevNull), "off": nil}
	for name, l := range logs {
		t.Run(name, func(t *testing.T) {
			h := NewHistory(l)
			record := func(end *End) {
				if l != nil {
					must(t, l.End(end))
				}
				h.Ended(end, true)
			}
			record(ended("a", "denied", 1, 0))
			const flood = maxDenials + 1
			for range flood {
				record(ended("a", "exited", 0, 0))
				record(ended("b", "denied", 2, 0))
			}
			wantDenials(t, h, "a", [2]int{1, 1})
			if n := wantDenials(t, h, "b", [2]int{flood, 2 * flood}); n > 300 {
				t.Errorf("%d entries", n)
			}
		})
	}
}

func TestHistoryFailsPastItsBounds(t *testing.T) {
	for count, padding := range map[int]string{maxDenials + 1: "", 5: strings.Repeat("x", maxLabelBytes/5)} {
		l := mustOpen(t, logPath(t))
		inMemory := NewHistory(nil)
		for i := range count {
			end := ended(fmt.Sprint(i, padding), "denied", 0, 0)
			must(t, l.End(end))
			inMemory.Ended(end, false)
		}
		l.rotateAt = 1
		writeHarmless(t, l, rotatedKept)
		for _, h := range []*History{inMemory, NewHistory(l)} {
			_, err := h.Runs()
			wantError(t, err, "wait until")
		}
		later := time.Now().Add(time.Second)
		inMemory.unlogged.forgetBefore(later)
		must(t, inMemory.unlogged.complete(later))
		if left := inMemory.unlogged; left.entries != 0 || left.bytes != 0 || len(left.denials) != 0 {
			t.Errorf("%d entries of %d bytes outlast their hour", left.entries, left.bytes)
		}
	}
}

func TestADenialThatCouldNotBeWrittenStillCounts(t *testing.T) {
	h := NewHistory(mustOpen(t, logPath(t)))
	h.Ended(ended("a", "denied", 0, 0), false)
	wantDenials(t, h, "a", [2]int{1, 0})
}

func BenchmarkHistory(b *testing.B) {
	l := mustOpen(b, logPath(b))
	for range 100_000 {
		start, end := fullStart(), ended("a", "exited", 0, 0)
		start.RunID, start.Time = end.RunID, end.Time
		must(b, l.Start(start))
		must(b, l.End(end))
	}
	read := func(b *testing.B, h *History) {
		if runs, err := h.Runs(); len(runs) != harmlessRuns {
			b.Fatal(len(runs), err)
		}
	}
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			read(b, NewHistory(l))
		}
	})
	b.Run("after another run", func(b *testing.B) {
		h := NewHistory(l)
		read(b, h)
		for b.Loop() {
			writeHarmless(b, l, 1)
			read(b, h)
		}
	})
}
