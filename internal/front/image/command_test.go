package image

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gojail/gojail/internal/front/statusline"
	"github.com/gojail/gojail/internal/image/imageimport"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"gojail-image": func() { os.Exit(Main(os.Args[1:])) }})
}

func savedImage(t testing.TB, size int64) []byte {
	var archive bytes.Buffer
	image, err := random.Image(size, 1)
	if err == nil {
		err = tarball.Write(name.MustParseReference("app:v1"), image, &archive)
	}
	if err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestScripts(t *testing.T) {
	archive := savedImage(t, 2048)
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("XDG_DATA_HOME", env.WorkDir)
		return os.WriteFile(filepath.Join(env.WorkDir, "app.tar"), archive, 0o600)
	}})
}

func TestKilledImportIsCleared(t *testing.T) {
	data := t.TempDir()
	t.Setenv("XDG_DATA_HOME", data)
	leftovers := func() []string {
		found, _ := filepath.Glob(filepath.Join(data, "gojail/images/*/*"))
		return found
	}
	importer := exec.Command("gojail-image", "import", "-", "app")
	stdin, err := importer.StdinPipe()
	if err != nil || importer.Start() != nil {
		t.Fatal("cannot start the import")
	}
	// More than a pipe holds, so the import is under way when this returns.
	if _, err := stdin.Write(savedImage(t, 2<<20)[:2<<20]); err != nil {
		t.Fatal(err)
	}
	if importer.Process.Kill() != nil || importer.Wait() == nil || len(leftovers()) != 1 {
		t.Fatalf("the import was not cut short: %v", leftovers())
	}
	if out, err := exec.Command("gojail-image", "list", "--json").Output(); string(out) != "[]\n" || len(leftovers()) != 0 {
		t.Errorf("list: %q, %v; left: %v", out, err, leftovers())
	}
}

func TestFailureExits125(t *testing.T) {
	cmd := exec.Command("gojail-image", "nonsense")
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 125 {
		t.Errorf("got %v", err)
	}
}

func TestProgressLine(t *testing.T) {
	var terminal strings.Builder
	showProgress(&statusline.Line{Terminal: &terminal})(imageimport.Progress{Layer: 1, Layers: 2, Step: "fetching", Done: 1024, Total: 1 << 20})
	if !strings.HasSuffix(terminal.String(), "layer 1 of 2: fetching 1 KiB of 1 MiB") {
		t.Errorf("got %q", terminal.String())
	}
}
