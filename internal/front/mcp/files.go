package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gojail/gojail/internal/text/decode"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
)

type fileInput struct {
	Session string `json:"session"`
	Path    string `json:"path"`
}

type readInput struct {
	Start int `json:"start_line"`
	End   int `json:"end_line"`
	fileInput
}

type writeInput struct {
	Content string `json:"content"`
	fileInput
}

type editInput struct {
	Old string `json:"old"`
	New string `json:"new"`
	fileInput
}

// A fileCall is the steps of one call that runs no program. They have one turn in the session.
type fileCall struct {
	ctx      context.Context
	pool     *jail.Pool
	session  string
	warnings []string
	isLost   bool
}

// withFiles makes a page of what work returns.
func (t *tools) withFiles(ctx context.Context, session string, work func(*fileCall) (page, error)) (p page) {
	if session == "" {
		return page{outcome: failure(errors.New("files are in a session: give it a name"))}
	}
	result := t.steps.run(ctx, session, func(ctx context.Context) (result outcome) {
		t.unread.awaitRoom(ctx, 0, unreadToStart)
		call := &fileCall{ctx: ctx, pool: t.pool, session: session}
		var err error
		if p, err = work(call); err != nil {
			result = failure(err)
		}
		result.Warnings, result.SessionLost = call.warnings, call.isLost
		return result
	})
	result.Warnings = t.standing.untold(ctx, result.Warnings)
	p.outcome = result
	return p
}

func (c *fileCall) run(job jail.Job) (jail.Result, error) {
	job.Session = c.session
	result, err := c.pool.Run(c.ctx, job)
	result.Close()
	c.warnings, c.isLost = append(c.warnings, result.Warnings...), c.isLost || result.SessionLost
	return result, err
}

func (c *fileCall) read(name string) ([]byte, error) {
	result, err := c.run(jail.Job{Fetch: []string{name}})
	if err != nil {
		return nil, err
	}
	return result.Files[0].Content, nil
}

func (c *fileCall) write(name, content string) error {
	_, err := c.run(jail.Job{Files: map[string][]byte{name: []byte(content)}, Dir: "."})
	return err
}

func (t *tools) readFile(ctx context.Context, in readInput) page {
	return t.withFiles(ctx, in.Session, func(call *fileCall) (page, error) {
		content, err := call.read(in.Path)
		if err != nil {
			return page{}, err
		}
		var album album
		if number, refusal := album.add(content); number > 0 {
			return page{heading: in.Path + ": an image of " + units.FormatSize(int64(len(content))), images: album.images}, nil
		} else if refusal != "" && strings.Contains(string(content), "\x00") {
			return page{}, fmt.Errorf("%.300s is %s", in.Path, refusal)
		}
		text := decode.Text(string(content))
		if strings.Contains(text, "\x00") {
			return page{}, fmt.Errorf("%.300s is binary, of %s: look at it with a command such as od",
				in.Path, units.FormatSize(int64(len(content))))
		}
		return pageOfLines(in.Path, withNewlines(text), in.Start, in.End)
	})
}

// pageOfLines takes 0 for a bound that was not given.
func pageOfLines(name, text string, first, last int) (page, error) {
	total := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
	first = max(first, 1)
	switch {
	case text == "":
		return page{heading: name + " is empty"}, nil
	case first > total:
		return page{}, fmt.Errorf("start_line is %d, and %.300s ends at line %d", first, name, total)
	case last != 0 && last < first:
		return page{}, fmt.Errorf("end_line %d comes before start_line %d", last, first)
	case last == 0 || last > total:
		last = total
	}
	wanted := afterLines(text, first-1)
	wanted = wanted[:len(wanted)-len(afterLines(wanted, last-first+1))]
	shown, advice := wanted[:fit(wanted, maxPage)], ""
	if len(shown) < len(wanted) {
		if end := strings.LastIndexByte(shown, '\n'); end >= 0 {
			shown = shown[:end+1]
			last = first + strings.Count(shown, "\n") - 1
			advice = fmt.Sprintf("; go on with start_line %d", last+1)
		} else {
			last, advice = first, "; the line is too long, and is cut: read the rest with a command such as cut"
		}
	}
	return page{heading: fmt.Sprintf("%s: lines %d-%d of %d%s", name, first, last, total, advice), body: shown}, nil
}

func afterLines(text string, count int) string {
	for range count {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (t *tools) writeFile(ctx context.Context, in writeInput) page {
	return t.withFiles(ctx, in.Session, func(call *fileCall) (page, error) {
		heading := fmt.Sprintf("wrote %s (%s)", in.Path, units.FormatSize(int64(len(in.Content))))
		return page{heading: heading}, call.write(in.Path, in.Content)
	})
}

func (t *tools) editFile(ctx context.Context, in editInput) page {
	return t.withFiles(ctx, in.Session, func(call *fileCall) (page, error) {
		content, err := call.read(in.Path)
		if err != nil {
			return page{}, err
		}
		edited, line, err := replaceOnce(string(content), in.Old, in.New)
		if err != nil {
			return page{}, fmt.Errorf("%.300s is unchanged: %w", in.Path, err)
		}
		return page{heading: fmt.Sprintf("edited %s at line %d", in.Path, line)}, call.write(in.Path, edited)
	})
}
