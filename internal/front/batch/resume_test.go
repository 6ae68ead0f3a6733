package batch

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func resumeFrom(t *testing.T, content string) (_ *Earlier, left string, _ error) {
	name := testenv.Tree(t, map[string]string{"out": content}) + "/out"
	output, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	testenv.Check(t, err)
	defer output.Close()
	earlier, err := Resume(name, output)
	return earlier, testenv.Content(t, name), err
}

func TestResumeSkipsWhatHasAnAnswer(t *testing.T) {
	const whole = `{"id": "\u0061", "status": "exited"}
{"id": 1, "status": "timeout", "verdict": "time_limit"}
{"id": 2, "event": "stdout", "data": ""}
{"id": 3, "status": "canceled"}
{"id": 4, "status": "error", "verdict": "inconclusive"}
{"id": 5, "status": "timeout", "starved": true}
{"id": null, "status": "exited"}
`
	earlier, left, err := resumeFrom(t, whole+`{"id": 6, "status": "exited", "stdout": "cut `)
	if testenv.Check(t, err); left != whole {
		t.Errorf("the file now ends in %q", strings.TrimPrefix(left, whole))
	}
	var skipped []string
	for _, id := range strings.Fields(`"a" "1" 1 1 2 3 4 5 6 null`) {
		if earlier.skips(json.RawMessage(id)) {
			skipped = append(skipped, id)
		}
	}
	if got := strings.Join(skipped, " "); got != `"a" 1` {
		t.Errorf("it skips %s", got)
	}
}

func TestResumeLosesNothing(t *testing.T) {
	const result = `{"id": 1, "status": "exited"}`
	if earlier, left, err := resumeFrom(t, result); err != nil || left != result+"\n" || !earlier.skips([]byte("1")) {
		t.Errorf("a result without its newline: %q, %v", left, err)
	}
	const requests = result + "\n" + `{"id": 2, "code": "1"}` + "\n{"
	if _, left, err := resumeFrom(t, requests); err == nil || !strings.Contains(err.Error(), "line 2 is not a result") || left != requests {
		t.Errorf("a file of requests: %q, %v", left, err)
	}
}
