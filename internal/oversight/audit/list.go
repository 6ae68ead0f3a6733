package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/shellquote"
)

// Report says what was read, for the notes that a command adds to its output.
type Report struct {
	Runs    int // printed
	Skipped int // lines met that are damaged, or of a later version
}

// List prints the runs that q selects, oldest first: as a table, or as their records in the log's own format.
func List(w io.Writer, path string, q Query, asJSON bool) (Report, error) {
	headed := false
	return printRuns(w, path, asJSON, func(r *reader) ([]place, error) { return r.find(q) }, func(w io.Writer, r *run) {
		if !headed {
			fmt.Fprintf(w, rowFormat, "RUN", "STARTED", "STATUS", "EXIT", "TIME", "COMMAND")
			headed = true
		}
		r.writeRow(w)
	})
}

// printRuns holds one run in memory at a time.
func printRuns(w io.Writer, path string, asJSON bool, find func(*reader) ([]place, error), write func(io.Writer, *run)) (Report, error) {
	r, err := openReader(path)
	if err != nil {
		return Report{}, err
	}
	defer r.close()
	places, err := find(r)
	if asJSON {
		write = writeRecords
	}
	out, printed := bufio.NewWriter(w), 0
	for _, at := range places {
		if loaded := r.load(at); loaded != nil {
			write(out, loaded)
			printed++
		}
	}
	if err == nil {
		err = r.err()
	}
	return Report{printed, r.skipped}, errors.Join(err, out.Flush())
}

// writeRecords escapes again, since another program may have written the file.
func writeRecords(w io.Writer, r *run) {
	for _, line := range r.lines {
		safe := make([]byte, 0, len(line)+1)
		for _, c := range string(line) {
			safe = appendInert(safe, c)
		}
		_, _ = w.Write(append(safe, '\n')) // The flush reports a failure.
	}
}

const (
	rowFormat    = "%-20s  %-19s  %-13s  %4s  %8s  %s\n"
	idWidth      = 20
	commandWidth = 60
)

func (r *run) writeRow(w io.Writer) {
	started, status, exit, wall, what := "-", unfinished, "-", "-", "(no start record)"
	if e := r.end; e != nil {
		status, exit, wall = e.Status, strconv.Itoa(e.ExitCode), milliseconds(e.Usage.WallMS)
		started = localTime(e.Time.Add(-time.Duration(e.Usage.WallMS * float64(time.Millisecond))))
	}
	if status == BetweenSteps {
		exit, wall = "-", "-"
	}
	if s := r.start; s != nil {
		started, what = localTime(s.Time), shellquote.Join(s.Command)
		if s.Code != "" {
			what = strings.TrimPrefix(s.Language+": ", ": ") + s.Code
		}
		if extras := s.extras(true); what == "" && extras != "" {
			what = "(" + extras + ")"
		}
		if s.AfterRun != "" {
			what = "(connections after step " + s.AfterRun + ")"
		}
	}
	if short := firstRunes(what, commandWidth); short != what {
		what = short + "..."
	}
	fmt.Fprintf(w, rowFormat, printable.Line(firstRunes(r.id, idWidth)), started, printable.Line(status), exit, wall,
		printable.Line(what))
}

func firstRunes(s string, n int) string {
	for i := range s {
		n--
		if n < 0 {
			return s[:i]
		}
	}
	return s
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func milliseconds(ms float64) string {
	if ms < 1000 {
		return strconv.FormatFloat(ms, 'f', 1, 64) + "ms"
	}
	return time.Duration(ms * float64(time.Millisecond)).Round(100 * time.Millisecond).String()
}
