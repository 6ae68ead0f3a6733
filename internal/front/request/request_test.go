package request

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gojail/gojail/jail"
)

func python(job jail.Job) jail.Job {
	job.Code, job.Language = "c", "python"
	return job
}

var goodRequests = map[string]jail.Job{
	`{"code": "c"}`: python(jail.Job{}),
	`{"code": ""}`:  {Language: "python"},
	`{"code": "c", "command": null, "limits": null, "session": null}`: python(jail.Job{}),
	`{"code": "c", "language": "js"}`:                                 {Code: "c", Language: "js"},
	`{"command": ["ls", "", "-l"], "stdin": "é\u0000"}`:               {Command: []string{"ls", "", "-l"}, Stdin: []byte("é\x00")},
	`{"code": "c", "stdin_base64": "/w=="}`:                           python(jail.Job{Stdin: []byte{0xff}}),
	`{"code": "c", "env": {"B": 1.50, "A": "a=b", "C": true}}`:        python(jail.Job{Env: []string{"A=a=b", "B=1.50", "C=true"}}),
	`{"code": "c", "env": ["A=1"]}`:                                   python(jail.Job{Env: []string{"A=1"}}),
	`{"code": "c", "labels": {"try": 2}}`:                             python(jail.Job{Labels: map[string]string{"try": "2"}}),
	`{"code": "c", "files": {"a": "é"}, "files_base64": {"b": "/w=="}}`: python(jail.Job{
		Files: map[string][]byte{"a": []byte("é"), "b": {0xff}},
	}),
	`{"code": "c", "limits": {"timeout": 1.5, "cpu_time": "500ms", "Memory": "64M", "pids-limit": 8, "cpus": "0.5", "max-output": 1024}}`: python(jail.Job{
		Limits: jail.Limits{Timeout: 1500 * time.Millisecond, CPUTime: 500 * time.Millisecond, Memory: 64 << 20, Pids: 8, CPUs: 0.5, MaxOutput: 1024},
	}),
	`{"code": "c", "limits": {"timeout": 1e-05, "pids-limit": 8.0, "memory": null}}`: python(jail.Job{
		Limits: jail.Limits{Timeout: 10 * time.Microsecond, Pids: 8},
	}),
	`{"id": 1, "audit_id": "a", "reply": ""}`: {ID: "a", Block: "all"},
	`{"id": 1.50, "code": "c", "cases": [{"stdin_base64": "/w==", "expected": 3, "name": 1}, {"expected": ""}]}`: python(jail.Job{
		ID: json.Number("1.50"), Cases: []jail.Case{{Name: "1", Stdin: []byte{0xff}, Expected: []byte("3")}, {Expected: []byte{}}},
	}),
	`{"code": "c", "session": 7, "close": false}`: python(jail.Job{Session: "7"}),
}

func TestRequests(t *testing.T) {
	for text, want := range goodRequests {
		if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got.Job, want) {
			t.Errorf("%s: got %+v, %v", text, got.Job, err)
		}
	}
}

// badRequests follow `{"id": 7, `, and give a part of their message.
var badRequests = map[string]string{
	`"code": "c"`:                                                 "JSON object",
	`"code": "c",}`:                                               "JSON object",
	`'code': 'c'}`:                                                "JSON object",
	`"code": "c"} {"id": 8}`:                                      "more after",
	`"code": "c", "code": "d"}`:                                   "twice",
	"\"code\": \"\xe9\"}":                                         "UTF-8",
	`"comand": ["ls"]}`:                                           "did you mean command",
	`"code": "c", "timeout": 1}`:                                  "limits",
	`"code": "c", "volume": "/:/h"}`:                              "unknown",
	`"stdin": ""}`:                                                "either command or code",
	`"code": "c", "command": ["ls"]}`:                             "either command or code",
	`"command": "ls -l"}`:                                         "list of strings",
	`"command": ["ls", null]}`:                                    "list of strings",
	`"code": 1}`:                                                  "code: it must be a string",
	`"code": "c", "session": ""}`:                                 "session",
	`"close": true}`:                                              "close takes a session",
	`"close": true, "session": "s", "code": "c"}`:                 "close takes a session",
	`"code": "c", "stdin": "", "stdin_base64": ""}`:               "not both",
	`"code": "c", "env": {"A=B": "c"}}`:                           "has =",
	`"code": "c", "env": {"A": {}}}`:                              "string or a number",
	`"code": "c", "limits": {"memroy": "1m"}}`:                    "did you mean memory",
	`"code": "c", "cases": [{"stdin": ""}]}`:                      "no expected output",
	`"code": "c", "cases": [{"expect": ""}]}`:                     "did you mean expected",
	`"code": "c", "cases": {}}`:                                   "a list",
	`"code": "c", "checker": "c"}`:                                "an object",
	`"code": "c", "tests": " "}`:                                  "any program would pass",
	`"code": "c", "reply": "c"}`:                                  "one of the two",
	`"code": "c", "block": "last"}`:                               "a reply",
	`"code": "c", "limits": {"memory": 0}}`:                       "above 0",
	`"code": "c", "limits": {"timeout": -1}}`:                     "timeout",
	`"code": "c", "limits": {"cpu-time": 1, "cpu_time": 2}}`:      "twice",
	`"code": "c", "files_base64": {"a": "not base64"}}`:           "base64",
	`"code": "c", "files": {"a": "1", "a": "2"}}`:                 "twice",
	`"code": "c", "files": {"a": ""}, "files_base64": {"a": ""}}`: `"a"`,
}

func TestBadRequestsKeepTheirID(t *testing.T) {
	for rest, says := range badRequests {
		if got, err := Parse([]byte(`{"id": 7, ` + rest)); err == nil || !strings.Contains(err.Error(), says) || string(got.ID) != "7" {
			t.Errorf("%s: want %q, got %v with the id %s", rest, says, err, got.ID)
		}
	}
}

func TestMessagesDoNotRepeatLongInput(t *testing.T) {
	for _, form := range []string{
		`{"%s": 1}`, `{"limits": {"%s": 1}}`, `{"limits": {"cpus": "%s"}}`, `{"limits": {"pids-limit": "%s"}}`,
		`{"limits": {"memory": "%s"}}`, `{"limits": {"timeout": "%s"}}`, `{"env": {"%s=": 1}}`,
	} {
		if _, err := Parse(fmt.Appendf(nil, form, strings.Repeat("x", 10_000))); err == nil || len(err.Error()) > 500 {
			t.Errorf("%s: %.600v", form, err)
		}
	}
}

func FuzzRequests(f *testing.F) {
	for text := range goodRequests {
		f.Add([]byte(text))
	}
	for rest := range badRequests {
		f.Add([]byte(`{"id": 7, ` + rest))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, malformed := Parse(text)
		if answer, err := json.Marshal(Answer{ID: r.ID}); err != nil || !utf8.Valid(answer) {
			t.Errorf("the id %q cannot be answered: %v", r.ID, err)
		}
		if limits := r.Job.Limits; malformed == nil && (!json.Valid(text) || !utf8.Valid(text) ||
			r.Close && r.Job.Session == "" || r.Job.Code != "" && r.Job.Command != nil || limits.Memory < 0 || limits.Pids < 0 || limits.CPUTime < 0) {
			t.Errorf("%q was accepted as %+v", text, r)
		}
	})
}
