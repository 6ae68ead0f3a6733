package pyjudge

import (
	"flag"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

var (
	rounds = flag.Int("rounds", 20_000, "how many messages to damage")
	seed   = flag.Int("seed", 1, "for the values and the damage")
)

func TestTheDecoderTakesAnyBytes(t *testing.T) {
	testenv.OnEachPython(t, func(t *testing.T, python string) {
		fuzz := exec.Command(python, "-", strconv.Itoa(*seed), strconv.Itoa(*rounds))
		fuzz.Stdin = strings.NewReader(Source() + testenv.Content(t, "testdata/fuzz.py"))
		output, err := fuzz.CombinedOutput()
		if t.Logf("%s", output); err != nil {
			t.Fatal(err)
		}
	})
}
