//go:build install

package install

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func TestDist(t *testing.T) {
	source := clone(t, checkout)
	shell(t, source, `go run ./tools/dist "$1"`, version)
	dist := filepath.Join(source, "dist")

	t.Run("a second build is the same", func(t *testing.T) {
		other := clone(t, source)
		shell(t, other, `chmod -R go= .; umask 077; TZ=Asia/Tokyo GOAMD64=v2 go run ./tools/dist "v$1"; diff -r dist "$2"`, version, dist)
	})
	t.Run("checksums", func(t *testing.T) {
		if got := shell(t, dist, "LC_ALL=C sha256sum -c SHA256SUMS"); strings.Count(got, ": OK") != 4 {
			t.Errorf("want an archive and a package for each architecture:\n%s", got)
		}
	})
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run("archive for "+arch, func(t *testing.T) {
			prefix := publicDir(t)
			shell(t, dist, `tar -xzf "gojail_$1_linux_$2.tar.gz" --strip-components 1 --no-overwrite-dir -C "$3"`, version, arch, prefix)
			wantInstalled(t, prefix, machine, "zsh/site-functions")
			if arch == runtime.GOARCH {
				wantWorking(t, prefix+"/bin")
				wantLinks(t, prefix+"/bin")
			}
		})
		t.Run("package for "+arch, func(t *testing.T) {
			testenv.Program(t, "dpkg")
			root := publicDir(t)
			dpkg := func(args ...string) string {
				return shell(t, dist, `dpkg --root "$@"`, append([]string{root, "--log=/dev/null", "--force-not-root,bad-path,architecture"}, args...)...)
			}
			shell(t, root, "mkdir -p var/lib/dpkg/updates var/lib/dpkg/info; touch var/lib/dpkg/status")
			dpkg("--install", "gojail_"+version+"_"+arch+".deb")
			if status := dpkg("--status", "gojail"); !strings.Contains(status, "Architecture: "+arch) || !strings.Contains(status, "Version: 0.0.1~test.1") {
				t.Errorf("status:\n%s", status)
			}
			if altered := dpkg("--verify", "gojail"); altered != "" {
				t.Errorf("dpkg --verify: %s", altered)
			}
			wantInstalled(t, root+"/usr", machine, "zsh/vendor-completions")
			if arch == runtime.GOARCH {
				wantWorking(t, root+"/usr/bin")
				wantLinks(t, root+"/usr/bin")
			}
			dpkg("--remove", "gojail")
			if _, err := os.Stat(root + "/usr"); err == nil {
				t.Error("removing the package left files")
			}
		})
	}
}

func wantInstalled(t *testing.T, prefix string, machine elf.Machine, zshDir string) {
	t.Helper()
	for name := range strings.FieldsSeq(shell(t, prefix, "ls bin")) {
		program, err := elf.Open(filepath.Join(prefix, "bin", name))
		testenv.Check(t, err)
		dynamic := slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
		if program.Close(); dynamic || program.Machine != machine {
			t.Errorf("%s is for %v (dynamic: %t), want static for %v", name, program.Machine, dynamic, machine)
		}
	}
	for _, name := range []string{"bash-completion/completions/gojail", zshDir + "/_gojail", "fish/vendor_completions.d/gojail.fish", "doc/gojail/docs/install.md"} {
		if !strings.Contains(testenv.Content(t, prefix, "share", name), "gojail completion") {
			t.Errorf("%s has the wrong content", name)
		}
	}
	for _, module := range append(linkedModules(t, prefix+"/bin/gojail"), "go") {
		entries, _ := os.ReadDir(filepath.Join(prefix, "share/doc/gojail/licenses", module))
		if !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return !entry.IsDir() }) {
			t.Errorf("%s has no licence", module)
		}
	}
	if !strings.Contains(testenv.Content(t, prefix, "share/doc/gojail/licenses/go/LICENSE"), "Redistribution") {
		t.Error("Go's licence has the wrong content")
	}
	testenv.Program(t, "man")
	if page := shell(t, prefix, `man -M "$1/share/man" gojail`, prefix); !strings.Contains(page, "--memory") || !strings.Contains(page, version) {
		t.Errorf("the man page:\n%s", page)
	}
}

// linkedModules reads the records of both builds, of which debug/buildinfo would find only the lean one's.
func linkedModules(t *testing.T, program string) (modules []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(`\ndep\t(\S+)\tv`).FindAllStringSubmatch(testenv.Content(t, program), -1) {
		modules = append(modules, match[1])
	}
	if modules == nil {
		t.Fatalf("%s names no module", program)
	}
	return modules
}
