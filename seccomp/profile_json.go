package seccomp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/text/decode"
)

// MaxProfileSize is the largest profile accepted, in bytes.
const MaxProfileSize = 1 << 20

// profile is Docker's format, with Podman's errnos by name.
type profile struct {
	DefaultAction   Action   `json:"defaultAction"`
	DefaultErrnoRet *uint    `json:"defaultErrnoRet"`
	DefaultErrno    string   `json:"defaultErrno"`
	Architectures   []string `json:"architectures"`
	ArchMap         []struct {
		Architecture     string   `json:"architecture"`
		SubArchitectures []string `json:"subArchitectures"`
	} `json:"archMap"`
	Flags            []string      `json:"flags"`
	ListenerPath     string        `json:"listenerPath"`
	ListenerMetadata string        `json:"listenerMetadata"`
	Syscalls         []profileRule `json:"syscalls"`
}

type profileRule struct {
	Name     string      `json:"name"`
	Names    []string    `json:"names"`
	Action   Action      `json:"action"`
	ErrnoRet *uint       `json:"errnoRet"`
	Errno    string      `json:"errno"`
	Args     []Condition `json:"args"`
	Comment  string      `json:"comment"`
	Includes hostFilter  `json:"includes"`
	Excludes hostFilter  `json:"excludes"`
}

type hostFilter struct {
	Caps      []string `json:"caps"`
	Arches    []string `json:"arches"`
	MinKernel string   `json:"minKernel"`
}

func decodeProfile(data []byte) (*profile, error) {
	if len(data) > MaxProfileSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxProfileSize>>20)
	}
	data = decode.Text(data)
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is binary, or UTF-16 with no byte order mark: save it as UTF-8 JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var decoded profile
	if err := decoder.Decode(&decoded); err != nil {
		return nil, explainJSON(data, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("line %d: text follows the profile's closing brace", lineAt(data, decoder.InputOffset()))
	}
	return &decoded, refuseRepeatedKeys(data)
}

func explainJSON(data []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: not JSON: %w", lineAt(data, syntax.Offset), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return errors.New(`expected a JSON object with "defaultAction"`)
		}
		return fmt.Errorf("line %d: %s cannot be a JSON %.64s", lineAt(data, wrong.Offset), wrong.Field, wrong.Value)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is empty or cut short")
	}
	if key, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("unknown key %.64s: correct or remove it", key)
	}
	return err
}

// refuseRepeatedKeys exists because encoding/json, ignoring case, lets a repeated key replace the first:
// a second "syscalls" would silently drop rules.
func refuseRepeatedKeys(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	var walk func() error
	walk = func() error {
		opening, err := decoder.Token()
		if _, nested := opening.(json.Delim); !nested {
			return err
		}
		var keys []string // few: all are known
		for decoder.More() {
			if opening == json.Delim('{') {
				token, _ := decoder.Token() // the syntax has been checked
				key, _ := token.(string)
				if slices.ContainsFunc(keys, func(seen string) bool { return strings.EqualFold(seen, key) }) {
					return fmt.Errorf("line %d: the key %s appears twice: merge them", lineAt(data, decoder.InputOffset()), quote(key))
				}
				keys = append(keys, key)
			}
			if err := walk(); err != nil {
				return err
			}
		}
		_, err = decoder.Token()
		return err
	}
	return walk()
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
}
