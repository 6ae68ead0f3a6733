// Package request is the JSON form of a job, which `gojail batch` and `gojail serve` both take.
package request

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/text/suggest"
	"github.com/gojail/gojail/jail"
)

// MaxSize is that of the longest request, in bytes.
const MaxSize = 32 << 20

// ErrTooLong refuses a longer one.
var ErrTooLong = fmt.Errorf("it is over the limit of %d MiB: pass large data in a volume", MaxSize>>20)

// A Request is one that has been understood. If it has not, its ID is still there where it could be found.
type Request struct {
	ID, Cancel              json.RawMessage
	Job                     jail.Job
	Close, Stream, Announce bool

	isJudged bool
}

// RunsAProgram is false of a request that takes no time to speak of.
func (r *Request) RunsAProgram() bool {
	return r.Job.Command != nil || r.Job.Language != "" || r.Job.Block != ""
}

var fieldNames = [...]string{"id", "command", "code", "language", "stdin", "stdin_base64", "env", "files",
	"files_base64", "labels", "limits", "session", "close", "workdir", "executable", "fetch", "diff", "stream", "cancel",
	"background", "fork", "announce", "reply", "block", "cases", "compare", "checker", "stop_on_failure", "tests", "audit_id"}

// Parse reads one.
func Parse(text []byte) (r Request, err error) {
	fields, err := splitObject(text)
	r.ID = fields["id"]
	dropNulls(fields)
	r.isJudged = fields["cases"] != nil || fields["tests"] != nil
	switch {
	case !utf8.Valid(r.ID):
		r.ID = nil
		fallthrough
	case !utf8.Valid(text):
		return r, errors.New("it is not UTF-8: save it as that, and send binary data in files_base64")
	case err != nil:
		return r, fmt.Errorf(`it is not one JSON object, such as {"id": 1, "code": "print(1)"}: %w`, err)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(fieldNames[:], name) {
			return r, fmt.Errorf("the field %.60q is unknown%s; the fields are %s",
				name, options.DidYouMean("", name, fieldNames[:]), strings.Join(fieldNames[:], ", "))
		}
		if err := r.set(name, fields[name]); err != nil {
			return r, fmt.Errorf("%s: %w", name, err)
		}
	}
	return r, cmp.Or(r.check(fields), checkAnswers(&r.Job))
}

func recordedID(value json.RawMessage) any {
	if text, err := scalar(value); value[0] == '"' && err == nil {
		return text
	}
	return json.Number(value) // the log takes any other JSON as text
}

// check is for the fields that do not go together.
func (r *Request) check(fields map[string]json.RawMessage) error {
	job := &r.Job
	if fields["reply"] != nil {
		job.Block = cmp.Or(job.Block, "all") // which marks even an empty one
	}
	hasCode, hasCommand := fields["code"] != nil || fields["reply"] != nil, fields["command"] != nil
	isAboutFiles := len(job.Files)+len(job.Fetch)+len(job.Executables) > 0 || job.Diff || job.Fork != ""
	switch {
	case r.Cancel != nil && (hasCode || hasCommand || isAboutFiles || r.Close):
		return errors.New(`cancel takes the id of an earlier request and nothing else: {"id": 2, "cancel": 1}`)
	case r.Cancel != nil:
	case r.Close && (job.Session == "" || hasCode || hasCommand || len(job.Fetch) > 0 || job.Diff || job.Fork != ""):
		return errors.New(`close takes a session and nothing to run: {"id": 1, "session": "s", "close": true}`)
	case fields["stdin"] != nil && fields["stdin_base64"] != nil:
		return errors.New("give stdin or stdin_base64, not both")
	case r.Close:
	case fields["reply"] != nil && fields["code"] != nil:
		return errors.New("reply takes the place of code: give one of the two")
	case fields["reply"] == nil && fields["block"] != nil:
		return errors.New("block chooses among the blocks of a reply: give that in place of code")
	case job.Session == "" && (job.Background || job.Fork != ""):
		return errors.New("background and fork are for a step of a session: name one in session")
	case !hasCode && !hasCommand && job.Session != "" && isAboutFiles && job.Language == "":
	case hasCode == hasCommand:
		return errors.New("a request needs either command or code, or a reply; in a session, files, fetch, diff or fork will do")
	case hasCommand && len(job.Command) == 0:
		return errors.New("there is nothing to run: give a command or code")
	case fields["code"] != nil && job.Language == "":
		job.Language = "python"
	}
	return nil
}

func (r *Request) set(name string, value json.RawMessage) (err error) {
	job := &r.Job
	switch name {
	case "id", "audit_id":
		if job.ID == nil { // the names come in order
			job.ID = recordedID(value)
		}
	case "reply":
		return unmarshal(value, &job.Reply, "a string")
	case "block":
		return unmarshal(value, &job.Block, "all, first or last")
	case "cases":
		job.Cases, err = cases(value)
	case "compare":
		return unmarshal(value, &job.Compare, `a string, such as "float:1e-6"`)
	case "checker":
		job.Checker, err = checker(value)
	case "stop_on_failure":
		return unmarshal(value, &job.StopOnFailure, "true or false")
	case "tests":
		if err = unmarshal(value, &job.Tests, "a string"); err == nil && strings.TrimSpace(job.Tests) == "" {
			err = errors.New("they are empty, so any program would pass: give some")
		}
	case "command":
		job.Command, err = words(value, `a list of strings, such as ["ls", "-l"]`)
	case "code":
		return unmarshal(value, &job.Code, "a string")
	case "language":
		err = unmarshal(value, &job.Language, "a string")
		job.Language = strings.TrimSpace(job.Language)
	case "session":
		job.Session, err = sessionName(value)
	case "fork":
		job.Fork, err = sessionName(value)
	case "close":
		return unmarshal(value, &r.Close, "true or false")
	case "stream":
		return unmarshal(value, &r.Stream, "true or false")
	case "announce":
		return unmarshal(value, &r.Announce, "true or false")
	case "background":
		return unmarshal(value, &job.Background, "true or false")
	case "diff":
		return unmarshal(value, &job.Diff, "true or false")
	case "cancel":
		r.Cancel = value
	case "workdir":
		return unmarshal(value, &job.Dir, "a string")
	case "executable":
		job.Executables, err = words(value, `a list of names in files, such as ["run.sh"]`)
	case "fetch":
		job.Fetch, err = words(value, `a list of paths, such as ["/tmp/report.xml"]`)
	case "stdin":
		var text string
		err = unmarshal(value, &text, "a string")
		job.Stdin = []byte(text)
	case "stdin_base64":
		return unmarshal(value, &job.Stdin, "a string in base64")
	case "env":
		return r.setEnv(value)
	case "labels":
		job.Labels, err = scalars(value)
	case "limits":
		return r.setLimits(value)
	case "files":
		return addFiles[string](job, value, "a string")
	case "files_base64":
		return addFiles[[]byte](job, value, "a string in base64")
	}
	return err
}

func sessionName(value json.RawMessage) (string, error) {
	name, err := scalar(value)
	if err == nil && name == "" {
		err = errors.New("it must be a name, not empty")
	}
	return name, err
}

func (r *Request) setEnv(value json.RawMessage) (err error) {
	if value[0] == '[' {
		r.Job.Env, err = words(value, "an object, or a list of NAME=VALUE")
		return err
	}
	variables, err := scalars(value)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if strings.Contains(name, "=") {
			return fmt.Errorf("the name %.60q has = in it", name)
		}
		r.Job.Env = append(r.Job.Env, name+"="+variables[name])
	}
	return err
}

func (r *Request) setLimits(value json.RawMessage) error {
	limits, err := scalars(value)
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(limits)) {
		name, text := suggest.Fold(key), limits[key]
		if seen[name] {
			return fmt.Errorf("%s is given twice", name)
		}
		seen[name] = true
		// Serialisers write 8.0 and 1e-05, which the flags do not take.
		if number := 0.0; len(text) < 64 && json.Unmarshal([]byte(text), &number) == nil {
			text = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if err := options.SetLimit(&r.Job.Limits, name, text); err != nil {
			return err
		}
	}
	return err
}

func addFiles[T string | []byte](job *jail.Job, value json.RawMessage, expected string) error {
	files, err := splitObject(value)
	if err != nil {
		return fmt.Errorf("it must be an object of names and contents: %w", err)
	}
	if job.Files == nil {
		job.Files = make(map[string][]byte, len(files))
	}
	for name, raw := range files {
		var content T
		if _, twice := job.Files[name]; twice {
			return fmt.Errorf("%.60q is in files too", name)
		} else if raw[0] != '"' || json.Unmarshal(raw, &content) != nil {
			return fmt.Errorf("%.60q: it must be %s", name, expected)
		}
		job.Files[name] = []byte(content)
	}
	return nil
}
