package decode

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyAMarkChangesText(t *testing.T) {
	long := strings.Repeat("caf\xe9\x00", 5000)
	for saved, want := range map[string]string{
		"": "", "a": "a", "\xff": "\xff", "a\x00": "a\x00", "a" + Mark: "a" + Mark, long: long,
		Mark: "", Mark + long: long, Mark + Mark + "a": Mark + "a",
		"\xff\xfe\xe9\x00\x3d\xd8\x00\xde":                 "é😀",
		"\xfe\xff\x00\xe9\xd8\x3d\xde\x00":                 "é😀",
		"\xff\xfe\x3d\xd8\n\x00a":                          "\ufffd\n\ufffd",
		"\xff\xfe" + strings.Repeat("a\x00\xac\x20", 5000): strings.Repeat("a€", 5000),
	} {
		streamed, err := io.ReadAll(Reader(iotest.OneByteReader(strings.NewReader(saved))))
		if got := Text(saved); got != want || string(streamed) != want || err != nil {
			t.Errorf("%.20q is %.20q, and as a stream %.20q, %v", saved, got, streamed, err)
		}
	}
}
