package shellquote

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheShellReadsTheWordsBack(t *testing.T) {
	words := []string{"plain", "", "a b", "it's", "$(false)", "a;b", "*", "~", "é\n", `\`, "a`b`c"}
	got, err := exec.Command("sh", "-c", `printf '%s\0' `+Join(words)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}
