package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/text/suggest"
	"github.com/gojail/gojail/jail"
)

// A request is one line, understood. If it was not, its id is still there where it could be found.
type request struct {
	id, cancel              json.RawMessage
	job                     jail.Job
	close, stream, announce bool
}

// runsAProgram is false of a request that takes no time to speak of.
func (r *request) runsAProgram() bool { return r.job.Command != nil || r.job.Language != "" }

// maxMembers bounds each object and list in a request.
const maxMembers = 4096

var fieldNames = [...]string{"id", "command", "code", "language", "stdin", "stdin_base64", "env", "files",
	"files_base64", "labels", "limits", "session", "close", "workdir", "executable", "fetch", "diff", "stream", "cancel",
	"background", "fork", "announce"}

func parseRequest(l line) (r request, err error) {
	fields, err := splitObject(l.text)
	r.id = fields["id"]
	switch {
	case !utf8.Valid(r.id):
		r.id = nil
		fallthrough
	case !l.tooLong && !utf8.Valid(l.text):
		return r, errors.New("it is not UTF-8: save it as that, and send binary data in files_base64")
	case l.tooLong:
		return r, fmt.Errorf("it is over the limit of %d MiB: pass large data in a volume", MaxLine>>20)
	case err != nil:
		return r, fmt.Errorf(`it is not one JSON object, such as {"id": 1, "code": "print(1)"}: %w`, err)
	}
	dropNulls(fields)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(fieldNames[:], name) {
			return r, fmt.Errorf("the field %.60q is unknown%s; the fields are %s",
				name, options.DidYouMean("", name, fieldNames[:]), strings.Join(fieldNames[:], ", "))
		}
		if err := r.set(name, fields[name]); err != nil {
			return r, fmt.Errorf("%s: %w", name, err)
		}
	}
	return r, r.check(fields)
}

// check is for the fields that do not go together.
func (r *request) check(fields map[string]json.RawMessage) error {
	job := &r.job
	hasCode, hasCommand := fields["code"] != nil, fields["command"] != nil
	isAboutFiles := len(job.Files)+len(job.Fetch)+len(job.Executables) > 0 || job.Diff || job.Fork != ""
	switch {
	case r.cancel != nil && (hasCode || hasCommand || isAboutFiles || r.close):
		return errors.New(`cancel takes the id of an earlier request and nothing else: {"id": 2, "cancel": 1}`)
	case r.cancel != nil:
	case r.close && (job.Session == "" || hasCode || hasCommand || len(job.Fetch) > 0 || job.Diff || job.Fork != ""):
		return errors.New(`close takes a session and nothing to run: {"id": 1, "session": "s", "close": true}`)
	case fields["stdin"] != nil && fields["stdin_base64"] != nil:
		return errors.New("give stdin or stdin_base64, not both")
	case r.close:
	case job.Session == "" && (job.Background || job.Fork != ""):
		return errors.New("background and fork are for a step of a session: name one in session")
	case !hasCode && !hasCommand && job.Session != "" && isAboutFiles && job.Language == "":
	case hasCode == hasCommand:
		return errors.New("a request needs either command or code; in a session, files, fetch, diff or fork will do")
	case hasCommand && len(job.Command) == 0:
		return errors.New("there is nothing to run: give a command or code")
	case hasCode && job.Language == "":
		job.Language = "python"
	}
	return nil
}

// splitObject returns the members of an object, and with an error those before the fault.
// Unlike json.Unmarshal it refuses a repeated name, one of whose values would be lost.
func splitObject(text []byte) (map[string]json.RawMessage, error) {
	members := map[string]json.RawMessage{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return members, errors.New("it does not start with {")
	}
	for decoder.More() {
		var value json.RawMessage
		token, err := decoder.Token()
		name, _ := token.(string)
		if err == nil {
			err = decoder.Decode(&value)
		}
		if err != nil {
			return members, err
		} else if members[name] != nil {
			return members, fmt.Errorf("%.60q is given twice", name)
		} else if len(members) == maxMembers {
			return members, fmt.Errorf("it has more than %d members", maxMembers)
		}
		members[name] = value
	}
	if _, err := decoder.Token(); err != nil {
		return members, errors.New("it does not end with }")
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return members, errors.New("there is more after the }")
	}
	return members, nil
}

func (r *request) set(name string, value json.RawMessage) (err error) {
	job := &r.job
	switch name {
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
		return unmarshal(value, &r.close, "true or false")
	case "stream":
		return unmarshal(value, &r.stream, "true or false")
	case "announce":
		return unmarshal(value, &r.announce, "true or false")
	case "background":
		return unmarshal(value, &job.Background, "true or false")
	case "diff":
		return unmarshal(value, &job.Diff, "true or false")
	case "cancel":
		r.cancel = value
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

func unmarshal(value json.RawMessage, into any, expected string) error {
	if json.Unmarshal(value, into) != nil {
		return errors.New("it must be " + expected)
	}
	return nil
}

func words(value json.RawMessage, expected string) (list []string, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return nil, errors.New("it must be " + expected)
	}
	for decoder.More() {
		token, _ := decoder.Token() // the whole has been checked
		word, isString := token.(string)
		if !isString {
			return nil, errors.New("it must be " + expected)
		} else if len(list) == maxMembers {
			return nil, fmt.Errorf("it has more than %d members", maxMembers)
		}
		list = append(list, word)
	}
	return list, nil
}

// scalar reads a string, or a number or boolean as it was written.
func scalar(value json.RawMessage) (text string, err error) {
	switch value[0] {
	case '"':
		err = json.Unmarshal(value, &text)
	case '{', '[', 'n':
		err = errors.New("it must be a string or a number")
	default:
		text = string(value)
	}
	return text, err
}

// object reads an object, in which null stands for a member that is not there.
func object(value json.RawMessage) (map[string]json.RawMessage, error) {
	if value[0] != '{' {
		return nil, errors.New("it must be an object")
	}
	members, err := splitObject(value)
	dropNulls(members)
	return members, err
}

func dropNulls(members map[string]json.RawMessage) {
	maps.DeleteFunc(members, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
}

func scalars(value json.RawMessage) (map[string]string, error) {
	members, err := object(value)
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string, len(members))
	for name, member := range members {
		if texts[name], err = scalar(member); err != nil {
			return nil, fmt.Errorf("%.60q: %w", name, err)
		}
	}
	return texts, nil
}

func (r *request) setEnv(value json.RawMessage) (err error) {
	if value[0] == '[' {
		r.job.Env, err = words(value, "an object, or a list of NAME=VALUE")
		return err
	}
	variables, err := scalars(value)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if strings.Contains(name, "=") {
			return fmt.Errorf("the name %.60q has = in it", name)
		}
		r.job.Env = append(r.job.Env, name+"="+variables[name])
	}
	return err
}

func (r *request) setLimits(value json.RawMessage) error {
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
		if err := options.SetLimit(&r.job.Limits, name, text); err != nil {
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
