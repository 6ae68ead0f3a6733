package audit

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/text/printable"
)

const fixture = "testdata/v1.jsonl"

func listJSON(t *testing.T, path string, q Query) string {
	t.Helper()
	var out strings.Builder
	_, err := List(&out, path, q, true)
	must(t, err)
	return out.String()
}

func TestVersion1LogIsListedAndShown(t *testing.T) {
	var out strings.Builder
	report, err := List(&out, fixture, Query{}, false)
	if report != (Report{Runs: 4, Skipped: 1}) || err != nil {
		t.Errorf("%+v, %v", report, err)
	}
	for _, id := range []string{"a1", "b7", "b8", "c"} {
		out.WriteString("\n")
		_, err := Show(&out, fixture, id, false)
		must(t, err)
	}
	if out.String() != contents(t, "testdata/v1.txt") {
		t.Errorf("testdata/v1.txt differs from:\n%s", &out)
	}
}

func TestConnectionsBetweenStepsDoNotPassForARun(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	must(t, l.Start(&Start{RunID: "late", AfterRun: "a1"}))
	must(t, l.End(&End{RunID: "late", Status: BetweenSteps, Connections: []Connection{{Host: "late.test", Port: 80}}}))
	var out strings.Builder
	_, err := List(&out, path, Query{Statuses: []string{BetweenSteps}}, false)
	must(t, err)
	_, err = Show(&out, path, "late", false)
	must(t, err)
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"between_steps - - (connections after step a1)", "not a run", "late.test port 80"} {
		if !strings.Contains(text, want) || strings.Contains(text, "exit code") {
			t.Errorf("want %q and no exit code in:\n%s", want, &out)
		}
	}
}

func TestFilters(t *testing.T) {
	for _, c := range []struct {
		statuses, labels []string
		since            string
		last             int
		want             []string
	}{
		{last: 1, want: []string{"b7", "b7"}},
		{statuses: []string{" Timeout", "unfinished"}, want: []string{"b8", "b7", "b7"}},
		{statuses: []string{"out-of-memory"}},
		{labels: []string{"agent=coder"}, want: []string{"a1b2c3", "a1b2c3", "b8"}},
		{labels: []string{"agent=coder", "team="}},
		{since: "2026-01-31 12:30", want: []string{"b7", "b7"}},
		{since: "90000d", last: 2, want: []string{"c9", "b7", "b7"}},
	} {
		q, err := ParseQuery(c.statuses, c.labels, c.since, c.last)
		must(t, err)
		wantIDs(t, listJSON(t, fixture, q), c.want...)
	}
}

func TestBadQuestionsAreExplained(t *testing.T) {
	_, err := ParseQuery([]string{"oom"}, nil, "", 0)
	wantError(t, err, "out_of_memory")
	_, err = ParseQuery(nil, []string{"agent"}, "", 0)
	wantError(t, err, "KEY=VALUE")
	_, err = ParseQuery(nil, nil, "01/02/2026", 0)
	wantError(t, err, "such as 1h")
	_, err = ParseQuery(nil, nil, "", -1)
	wantError(t, err, "0 for all")
	_, err = Show(io.Discard, fixture, "b", false)
	wantError(t, err, "give more of the id")
	_, err = Show(io.Discard, fixture, "z", false)
	wantError(t, err, "no run")
	_, err = List(io.Discard, t.TempDir(), Query{}, false)
	wantError(t, err, "regular file")
}

func TestDamageIsSkippedAndCounted(t *testing.T) {
	record := func(id string) string { return string((&End{RunID: id, Status: "exited"}).encode(0)[1:]) }
	path := logPath(t)
	appendText(t, path, "\ufeff"+record("bom")+"\n\n"+
		strings.Replace(record("crlf"), "\n", "\r\n", 1)+
		record("torn")[:70]+record("glued")+
		strings.Replace(record("rotten"), `"stdout"`, "\x00stdout\x00", 1)+
		strings.Replace(record("newer"), `"v":1`, `"v":2`, 1)+
		strings.Repeat("\x00", 3*windowSize)+"\n"+
		strings.ReplaceAll(record("reformatted"), `,"`, `, "`))
	var out strings.Builder
	if report, err := List(&out, path, Query{}, true); report.Skipped != 4 || err != nil {
		t.Errorf("%+v, %v", report, err)
	}
	wantIDs(t, out.String(), "bom", "crlf", "glued", "reformatted")
}

func FuzzRead(f *testing.F) {
	f.Add(contents(f, fixture))
	f.Add("{\"v\":1,\r\"event\":\"end\",\"run_id\":\"a\\u001b\",\"status\":\"\u009b\u202e\"}")
	f.Add(recordMark + `end","run_id":"a"` + sizeMark + "99}")
	path := logPath(f)
	f.Fuzz(func(t *testing.T, log string) {
		must(t, os.WriteFile(path, []byte(log), 0o600))
		_, err := (&History{path: path}).Runs()
		must(t, err)
		records := listJSON(t, path, Query{})
		if strings.ContainsAny(records, "\x1b\r\u009b\u202e") {
			t.Errorf("unsafe JSON: %q", records)
		}
		var out strings.Builder
		report, err := List(&out, path, Query{}, false)
		must(t, err)
		if rows := slices.Collect(strings.Lines(out.String())); report.Runs > 0 && len(rows) != report.Runs+1 {
			t.Errorf("%d runs in the table %q", report.Runs, rows)
		}
		_, _ = Show(&out, path, "a", false)
		if printable.Text(out.String()) != out.String() {
			t.Errorf("unsafe text: %q", &out)
		}
	})
}
