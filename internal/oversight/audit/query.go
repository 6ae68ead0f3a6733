package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/text/units"
)

// unfinished is the status of a run with no end record: it is still going, or gojail was killed.
const unfinished = "unfinished"

// disorder is how far out of order concurrent writers may leave records.
const disorder = time.Minute

// Statuses lists what a Query may ask for.
func Statuses() []string {
	return []string{
		"exited", "signaled", "timeout", "cpu_limit", "out_of_memory", "denied", "canceled", "error",
		unfinished, BetweenSteps,
	}
}

// Query selects runs. The zero Query selects all.
type Query struct {
	IDPrefix string
	Statuses []string    // any of these
	Labels   [][2]string // all of these keys and values
	Since    time.Time
	Last     int // only the latest so many
}

// ParseQuery reads the filters of gojail audit as the user typed them.
func ParseQuery(statuses, labels []string, since string, last int) (Query, error) {
	q := Query{Last: last}
	if last < 0 {
		return q, fmt.Errorf("-n %d: give a number of runs, or 0 for all", last)
	}
	for _, typed := range statuses {
		status := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "-", "_")
		if !slices.Contains(Statuses(), status) {
			return q, fmt.Errorf("--status %.40q: use one of %s", typed, strings.Join(Statuses(), ", "))
		}
		q.Statuses = append(q.Statuses, status)
	}
	for _, label := range labels {
		key, value, ok := strings.Cut(label, "=")
		if !ok {
			return q, fmt.Errorf("--label %.40q: write it as KEY=VALUE", label)
		}
		q.Labels = append(q.Labels, [2]string{key, value})
	}
	var err error
	if since != "" {
		q.Since, err = parseSince(strings.TrimSpace(since))
	}
	return q, err
}

func parseSince(text string) (time.Time, error) {
	if age, err := units.ParseDuration(text); err == nil {
		return time.Now().Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04",
		time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since %.40q: write an age such as 1h or 7d, or a date such as 2026-01-31", text)
}

// matches judges a run by its latest record.
func (q Query) matches(s *summary) bool {
	status := s.Status
	if s.Event == "start" {
		status = unfinished
	}
	for _, label := range q.Labels {
		if value, ok := s.Labels[label[0]]; !ok || value != label[1] {
			return false
		}
	}
	return strings.HasPrefix(s.RunID, q.IDPrefix) && !s.Time.Before(q.Since) &&
		(len(q.Statuses) == 0 || slices.Contains(q.Statuses, status))
}

// place is where a run's records lie. Either may be missing.
type place struct {
	id         string
	start, end span
}

// find returns the places of the runs that q selects, ordered by their latest records.
// It holds no record's content, and stops reading as soon as it has them all.
func (r *reader) find(q Query) ([]place, error) {
	const unwanted = -1
	var found []place
	awaited := map[string]int{} // for each run whose end has been met but not its start, its index in found
	incomplete := 0
	for line, s := range r.records() {
		enough := q.Last > 0 && len(found) == q.Last
		index, ended := awaited[s.RunID]
		switch wanted := !enough && q.matches(s); {
		case s.Event == "end" && wanted:
			awaited[s.RunID] = len(found)
			found = append(found, place{id: s.RunID, end: line})
			incomplete++
		case s.Event == "end":
			awaited[s.RunID] = unwanted
		case ended:
			delete(awaited, s.RunID)
			if index != unwanted {
				found[index].start = line
				incomplete--
			}
		case wanted:
			found = append(found, place{id: s.RunID, start: line})
		}
		if incomplete == 0 && (enough || s.Time.Add(disorder).Before(q.Since)) {
			break
		}
	}
	slices.Reverse(found)
	return found, r.err()
}
