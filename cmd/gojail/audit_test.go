package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAuditCommand(t *testing.T) {
	const log = "--audit ../../internal/oversight/audit/testdata/v1.jsonl "
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	stdout, stderr := os.Stdout, os.Stderr
	defer func() { os.Stdout, os.Stderr = stdout, stderr }()
	for _, c := range []struct {
		args, want string
		exit       int
	}{
		{"", "no runs found", 0},
		{log + "--status timeout,error -n 1", "sleep 9999", 0},
		{log + "--label agent=nobody", "no runs found", 0},
		{log + "list", "damaged or from a newer gojail: 1", 0},
		{"show a1 " + log, "| given", 0},
		{log + "a1 --json", `"stdin":"given"`, 0},
		{log + "show", "name one run", 125},
		{log + "--since soon", "such as 1h", 125},
		{"--audit missing.jsonl", "no such file", 125},
	} {
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		os.Stdout, os.Stderr = out, out
		exit := dispatch(strings.Fields("audit " + c.args))
		os.Stdout, os.Stderr = stdout, stderr
		out.Close()
		if got, _ := os.ReadFile(out.Name()); exit != c.exit || !strings.Contains(string(got), c.want) {
			t.Errorf("audit %s: exit %d, want %d and %q in:\n%s", c.args, exit, c.exit, c.want, got)
		}
	}
}
