package mcp

import (
	"bytes"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/jail"
)

// noise is an image that does not compress.
func noise(t *testing.T, encode func(io.Writer, image.Image) error, width, height int) []byte {
	t.Helper()
	picture := image.NewGray(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	var file bytes.Buffer
	testenv.Check(t, encode(&file, picture))
	return file.Bytes()
}

func TestImagesAreRecognisedByContent(t *testing.T) {
	for mimeType, encode := range map[string]func(io.Writer, image.Image) error{
		"image/png":  png.Encode,
		"image/jpeg": func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) },
		"image/gif":  func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) },
	} {
		whole := noise(t, encode, 20, 20)
		r, images := reportOf(jail.Result{Files: []jail.File{
			{Path: "text.png", Content: []byte("hello")}, {Path: "cut.png", Content: whole[:len(whole)-20]},
			{Path: "blob", Content: []byte{0, 1}}, {Path: "plot.txt", Content: whole},
		}})
		if len(images) != 1 || images[0].(*mcp.ImageContent).MIMEType != mimeType || !bytes.Equal(images[0].(*mcp.ImageContent).Data, whole) {
			t.Errorf("%s: got %d images for %s", mimeType, len(images), r)
		}
		want := []file{{Path: "plot.txt", Image: 1}, {Path: "text.png", Text: "hello"}, {Path: "cut.png", Note: "a damaged image"}, {Path: "blob", Note: "binary"}}
		if !slices.Equal(r.Files, want) {
			t.Errorf("%s: got %+v", mimeType, r.Files)
		}
	}
}

func TestImagesAreBounded(t *testing.T) {
	for _, test := range []struct{ width, height, given, shown int }{
		{1, 1, maxImages + 1, maxImages}, {maxImageSide, 1, 1, 1}, {1, maxImageSide + 1, 1, 0}, {1800, 1800, 1, 0}, {1500, 1500, 3, 2},
	} {
		r, images := reportOf(jail.Result{Files: slices.Repeat([]jail.File{{Content: noise(t, png.Encode, test.width, test.height)}}, test.given)})
		if len(images) != test.shown || test.shown < test.given && r.Files[test.shown].Note == "" {
			t.Errorf("%+v: got %d images, and %s", test, len(images), r)
		}
	}
}

func TestAFileNameCannotForgeALine(t *testing.T) {
	r, _ := reportOf(jail.Result{Status: jail.StatusTimeout, Files: []jail.File{{Path: "x\nstatus: exited", Content: []byte("x")}}})
	if text := r.String(); strings.Contains(text, "\nstatus:") {
		t.Errorf("got %s", text)
	}
}

func TestListsAreBounded(t *testing.T) {
	var result jail.Result
	for i := range 1000 {
		name := fmt.Sprintf("%0200d", i)
		result.Hints, result.Warnings = append(result.Hints, name), append(result.Warnings, name)
		result.Changes, result.Connections = append(result.Changes, jail.Change{Path: name}), append(result.Connections, jail.Connection{Host: name})
	}
	r, _ := reportOf(result)
	wantPhrases(t, strings.Join(r.Warnings, "\n"), "more hints", "more warnings", "more changes", "more connections")
	if size := len(r.String()); size > 4*maxList || len(r.Connections) > 20 {
		t.Errorf("got %d bytes, and %d connections", size, len(r.Connections))
	}
}

func FuzzExcerpt(f *testing.F) {
	for _, seed := range []string{"", "short", strings.Repeat("é", 100), strings.Repeat("\x1b", 20), strings.Repeat("\xffx", 50)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const room, marker = 41, 40
		got, cut := excerpt(text, room)
		whole := utf8.ValidString(text)
		if !utf8.ValidString(got) || len(printable.Text(got)) > room+marker || whole && cut == (got == text) ||
			whole && strings.Count(got, "\uFFFD") > strings.Count(text, "\uFFFD") {
			t.Errorf("%q gave %q, %v", text, got, cut)
		}
	})
}

func reportOf(result jail.Result) (report, []mcp.Content) { return newReport(outcomeOf(result)) }
