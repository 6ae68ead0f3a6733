package mcp

import (
	"bytes"
	"io"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/jail"
)

// An outcome is a result with what can be shown of its files, which are read one at a time.
type outcome struct {
	jail.Result
	files  []file
	images []mcp.Content

	isStep       bool // of a session
	backgroundID int
	isAsAsked    bool // however it has ended
}

func failure(err error) outcome { return outcome{Result: jail.ResultOf(err)} }

func (o *outcome) isFailure() bool {
	return !o.isAsAsked && o.Status != statusRunning && !o.Succeeded()
}

// outcomeOf closes the result. It lists images first, so that a crowd of other files cannot hide a plot.
func outcomeOf(result jail.Result) outcome {
	defer result.Close()
	var shown, others []file
	var album album
	textRoom := maxFileText
	for _, f := range result.Files {
		entry := file{Path: f.Path, Size: f.Size}
		content, err := beginningOf(&result, f)
		entry.Image, entry.Note = album.add(content)
		if entry.Image > 0 {
			shown = append(shown, entry)
			continue
		}
		switch {
		case err != nil:
			entry.Note = err.Error()
		case entry.Note != "":
		case len(content) <= maxImageSize && !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0:
			entry.Note = "binary"
		case len(content) > textRoom || fit(string(content), textRoom) < len(content):
			entry.Note = "too long to show"
		default:
			entry.Text = string(content)
			textRoom -= len(printable.Text(entry.Text))
		}
		others = append(others, entry)
	}
	return outcome{Result: result, files: append(shown, others...), images: album.images}
}

// beginningOf reads just enough to see that a file is too large to be shown.
func beginningOf(result *jail.Result, f jail.File) ([]byte, error) {
	content := result.OpenFile(f)
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, maxImageSize+1))
}
