package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gojail/gojail/internal/text/printable"
)

var keys = []string{"memory", "pids-limit", "cpus", "timeout", "json", "volume", "env", "label", "name"}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// asSaved returns the ways in which editors save a text.
func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide := func(order binary.ByteOrder, text string) string {
		data, _ := binary.Append(nil, order, utf16.Encode([]rune(text)))
		return string(data)
	}
	return map[string]string{
		"clean": text, "BOM": "\ufeff" + text, "CRLF": crlf, "CR": strings.ReplaceAll(text, "\n", "\r"),
		"spaces": strings.ReplaceAll(text, "\n", " \t\n  "), "no final newline": strings.TrimSuffix(text, "\n"),
		"UTF-16LE": wide(binary.LittleEndian, "\ufeff"+crlf), "UTF-16BE": wide(binary.BigEndian, "\ufeff"+crlf),
		"UTF-16 without a BOM": wide(binary.LittleEndian, text),
	}
}

// wantErrors checks the error for each text, and that none gives away a value.
func wantErrors(t *testing.T, read func(path string) error, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		path := fileWith(t, text)
		if err := read(path); err == nil || !strings.HasPrefix(err.Error(), path+want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q: error %v, want %s", text, err, want)
		}
	}
}

const sample = `# limits
Memory = "256m"
pids_limit = 1_000
cpus = 5e-1
json = true
volume = [
  "a:/a", # data
  'b:/b:rw',
]
label.org.example.team = "é😀"
timeout = 0x10
label.tier = 1
[ENV]
VERSION = 3.10
TIMEOUT = 5
"name" = "a=b"
`

func TestLoad(t *testing.T) {
	want := []Setting{
		{"memory", []string{"256m"}, 2, "", ""}, {"pids-limit", []string{"1000"}, 3, "", ""}, {"cpus", []string{"0.5"}, 4, "", ""},
		{"json", []string{"true"}, 5, "", ""}, {"volume", []string{"a:/a", "b:/b:rw"}, 6, "", ""},
		{"label", []string{"org.example.team=é😀", "tier=1"}, 10, "", ""}, {"timeout", []string{"16"}, 11, "", ""},
		{"env", []string{"VERSION=3.10", "TIMEOUT=5", "name=a=b"}, 13, "", ""},
	}
	for how, text := range asSaved(sample) {
		if got, err := Load(fileWith(t, text), keys); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("%s: %v, %v", how, got, err)
		}
	}
}

func TestLoadFromAPipe(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprint(w, "volume = []\nlabel = {name = 'x', b = false}")
	w.Close()
	got, err := Load(fmt.Sprint("/dev/fd/", r.Fd()), keys)
	if want := []Setting{{"volume", nil, 1, "", ""}, {"label", []string{"name=x", "b=false"}, 2, "", ""}}; !reflect.DeepEqual(got, want) {
		t.Errorf("%v, %v", got, err)
	}
}

func TestLoadErrors(t *testing.T) {
	wantErrors(t, func(path string) error { _, err := Load(path, keys); return err }, map[string]string{
		"\nmemroy = 1":                     `:2: unknown key "memroy": did you mean "memory"?`,
		"[gojail]\nmemory = 1":             `:1: unknown key "gojail": keys are the long flags`,
		"pids-limit = 1\n\nPIDS_LIMIT = 2": ":3: pids-limit is given twice, first on line 1",
		"env = []\n[env]":                  ":2: env is given twice",
		"env = {A = 1}\nenv.B = 2":         ":2: env is given twice",
		"[env]\nA = 1\nA = 's3cret'":       ":3: env.A is given twice",
		"[env]\nA = 1\nmemory = '64m'":     ":3: memory is inside [env]: move it above",
		"[env]\n'A=B' = 1":                 ":2: a name in env is empty or holds =",
		"[[volume]]\nhost = 'a'":           ":1: volume cannot hold tables",
		"volume = [['a']]":                 ":1: volume holds a nested array",
		"cpus = 99999999999999999999":      ":1: a number in cpus is too large",
		"\nmemory = 256m # small\n":        `:2: the value needs quotes: write memory = "256m"`,
		"timeout=1.5s":                     `:1: the value needs quotes: write timeout = "1.5s"`,
		"[env]\nTOKEN = s3cret":            `:2: the value needs quotes: write TOKEN = "..."`,
		"json = True":                      `:1: write json = true, in lower case`,
		"memory = “256m”":                  ":1: the quotes are curly",
		"cpus =\u00a01":                    ":1: the line has a no-break space",
		"```toml":                          ":1: this is a Markdown fence",
		"memory: 256m":                     ":1: expected TOML, such as",
		`name = "C:\data"`:                 ":1: a backslash",
		"name = 'caf\xe9'":                 ":1: the line is not UTF-8",
		"json = true\nvolume = [\n":        ":2: not valid TOML",
		"\x7fELF\x00":                      ": the file is not text",
		"\xff\xfea":                        ": the file is damaged UTF-16",
		strings.Repeat("#", maxFileSize+1): ": the file is over the limit of 1 MiB",
	})
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{sample, "env = {A = 1, b.c = ''}", "memory = 256m", "[env\n", "\xff\xfej\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := normalise(string(data))
		if err != nil {
			return
		}
		settings, err := parseTOML(text, keys)
		if err != nil && printable.Line(err.Error()) != err.Error() {
			t.Errorf("unsafe error %q", err)
		}
		for _, s := range settings {
			if !slices.Contains(keys, s.Key) || s.Line < 1 || s.Line > 1+strings.Count(text, "\n") {
				t.Errorf("setting %v", s)
			}
		}
	})
}
