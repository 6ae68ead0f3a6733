package audit

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

func fullStart() *Start {
	return &Start{
		RunID: "a1b2c3", Time: noon, Command: []string{"python3", "-c", "caf\xe9 'x'"}, Code: "print(1)\n1 + 1\n",
		Language: "python", Session: "s", Caller: Caller{1000, "dev", 42, "batch"},
		Labels: map[string]string{"agent": "coder", "usage": `,"usage":{`}, Limits: Limits{256 << 20, 64, 0.5, 2000, 10000, 1 << 20},
		Mounts: []Mount{{"/srv/data", "/data", "cow"}}, EnvNames: []string{"TOKEN"}, FileNames: []string{"in.csv"},
		AllowHosts: []string{"*.example.org"}, Isolation: "namespaces", Image: "python:3", RootFS: "/srv/root",
	}
}

func fullEnd() *End {
	return &End{
		RunID: "a1b2c3", Time: noon.Add(time.Second), Status: "signaled", ExitCode: 143, Signal: "SIGTERM", Message: "ended by SIGTERM",
		Usage: Usage{3.1, 17, 15.25, 4200000, 0}, EnforcedBy: EnforcedBy{"cgroup2", "cgroup2", "none"},
		Stdin: Stream{[]byte("given"), 5}, Stdout: Stream{[]byte("1\n\x1b[2J\xff\n"), 1 << 20}, Stderr: Stream{[]byte("é\u202e\n"), 6},
		Value: "2", Files: []File{{"plot.png", 2048}}, Changes: []Change{{"/data/x", "added"}},
		Connections:    []Connection{{"api.example.org", 443, true, "", "", "", ""}, {"other.test", 80, false, "not allowed", "", "", ""}},
		Decisions:      []Decision{{"run", "", 0, "", "", true, nil}, {"connect", "other.test", 80, "", "", false, []string{"too many denials"}}},
		DeniedSyscalls: []string{"ptrace"}, Labels: fullStart().Labels, DeniedConnections: 1,
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logPath(t testing.TB) string { return filepath.Join(t.TempDir(), "audit.jsonl") }

func mustOpen(t testing.TB, path string) *Log {
	t.Helper()
	l, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func contents(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func decoded(t testing.TB, line []byte) (record map[string]any) {
	t.Helper()
	must(t, json.Unmarshal(line, &record))
	return record
}

func TestEveryFieldReadsBack(t *testing.T) {
	path := logPath(t)
	l := mustOpen(t, path)
	must(t, l.Start(fullStart()))
	must(t, l.End(fullEnd()))
	r, err := openReader(path)
	must(t, err)
	defer r.close()
	places, err := r.findOne("a1")
	must(t, err)
	got := r.load(places[0])
	if !reflect.DeepEqual(&got.start.Start, fullStart()) || !reflect.DeepEqual(&got.end.End, fullEnd()) {
		t.Errorf("read back\n%+v\n%+v", got.start.Start, got.end.End)
	}
}

func TestWriterStillWritesVersion1(t *testing.T) {
	stored := strings.Split(contents(t, "testdata/v1.jsonl"), "\n")
	for i, line := range [][]byte{fullStart().encode(), fullEnd().encode(1000)} {
		got := decoded(t, line)
		for name, want := range decoded(t, []byte(stored[i])) {
			if name != "record_bytes" && !reflect.DeepEqual(got[name], want) {
				t.Errorf("%s is %v, and was %v", name, got[name], want)
			}
		}
	}
}

// flood is the largest record that a program can cause.
func flood(id string) *End {
	noise := append([]byte{0xff}, make([]byte, 2*HeadSize)...)
	name := string(noise[:4096])
	return &End{
		RunID: id, Status: "exited", Stdout: Stream{Head: noise}, Stderr: Stream{Head: noise}, Value: string(noise), Message: string(noise),
		Files: slices.Repeat([]File{{Path: name}}, 100), Changes: slices.Repeat([]Change{{Path: name}}, 100),
		Connections: slices.Repeat([]Connection{{Host: "x.test"}}, 9000), Decisions: slices.Repeat([]Decision{{Host: "x.test"}}, 9000),
		DeniedConnections: 9000,
	}
}

func TestAProgramCannotInflateItsRecord(t *testing.T) {
	end := flood("x")
	end.Usage.CPUMS = math.NaN()
	line := end.encode(0)
	if len(line) > 2<<20 {
		t.Errorf("the record takes %d bytes", len(line))
	}
	got := decoded(t, line)
	kept := len(got["connections"].([]any))
	if got["stdout_length"] != 2.0*HeadSize+1 || got["stdout_truncated"] != true || len([]rune(got["stdout"].(string))) != HeadSize ||
		got["denied_connections"] != 9000.0 || got["connections_omitted"] != float64(9000-kept) {
		t.Errorf("lengths and counts are wrong: %.80v", got)
	}
}

func FuzzEncode(f *testing.F) {
	for _, seed := range []string{"", "plain", "\"\\\n\x00\x7f\u009b\u2028\u202e😀", "\xff\xe2\x80", sizeMark + "1}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := bytes.TrimSpace((&Start{Code: text, Command: []string{text}, Labels: map[string]string{text: text}}).encode())
		var got storedStart
		must(t, json.Unmarshal(line, &got))
		if string(exactly(got.Code, got.ExactCode)) != text || bytes.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%q became %q", text, line)
		}
		record := decoded(t, line)
		if (record["labels_base64"] != nil) != notUTF8(text) || (record["command_base64"] != nil) != notUTF8(text) {
			t.Errorf("wrong twins in %q", line)
		}
		if size, ok := statedSize(line); !ok || size != int64(len(line)) {
			t.Errorf("%q states a size of %d", line, size)
		}
	})
}
