package snippet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func runSQL(t *testing.T, script string) (stdout, stderr string, exitCode int) {
	t.Helper()
	sql, err := Set{}.Lookup("sql")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), sql.File)
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, errOut strings.Builder
	cmd := exec.Command(testenv.Program(t, "python3"), append(sql.Run.Args[:2:2], path)...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func TestSQLPrintsAsTheShellDoes(t *testing.T) {
	const script = `-- it's a comment;
CREATE TABLE t("a;", [b;]); CREATE TABLE log(n); ;
CREATE TRIGGER note AFTER INSERT ON t BEGIN
  INSERT INTO log VALUES (1); INSERT INTO log VALUES (2);
END;
BEGIN; INSERT INTO t VALUES ('x;''y', NULL); COMMIT;
BEGIN; DELETE FROM t; ROLLBACK;
SELECT * FROM t; /* ; */ SELECT 4/2-1, 2.0, 1e20, 'é', x'41';
SELECT sum(n) FROM log -- no semicolon`
	shell := exec.Command(testenv.Program(t, "sqlite3"), "-init", os.DevNull)
	shell.Stdin = strings.NewReader(script)
	want, err := shell.Output()
	if err != nil {
		t.Fatal(err)
	}
	if stdout, stderr, code := runSQL(t, script); stdout != string(want) || stderr != "" || code != 0 {
		t.Errorf("got %q, %q, exit %d; want %q", stdout, stderr, code, want)
	}
}

func TestSQLStopsAtTheFailingLine(t *testing.T) {
	for _, c := range []struct{ script, wantOut, wantErr string }{
		{"SELECT 1;\n-- next\n\nSELECT *\nFROM nope;\nSELECT 2;", "1\n", "line 4: no such table: nope"},
		{"SELECT 1;\nSELECT 'open;", "1\n", "line 2: unrecognized token"},
		{"SELECT 1;\nSELECT '\xff';", "", "line 2: SQL must be UTF-8"},
	} {
		if stdout, stderr, code := runSQL(t, c.script); stdout != c.wantOut || !strings.Contains(stderr, c.wantErr) || code != 1 {
			t.Errorf("%q gave %q, %q, exit %d", c.script, stdout, stderr, code)
		}
	}
}
