//go:build install

package install

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func TestTheDefaultVersion(t *testing.T) {
	commit := shell(t, checkout, "git rev-parse --short=12 HEAD")
	for setUp, want := range map[string]string{
		"git tag nightly; touch untracked": "0.0.0+" + commit,
		"echo >>Makefile":                  "0.0.0+" + commit + ".dirty",
		"git tag v1.2.3; echo >>Makefile":  "1.2.3+dirty",
		"rm -rf .git":                      "0.0.0",
		"git tag v1.2.3; mkdir inner; cp -r tools inner; cd inner": "0.0.0",
	} {
		if got := shell(t, clone(t, checkout), setUp+"; tools/version"); got != want {
			t.Errorf("after %s: %s, want %s", setUp, got, want)
		}
	}
}

func TestEveryPackageHasTheSameVersionAndLicenses(t *testing.T) {
	for _, program := range []string{"npm", "python3", "dpkg-deb"} {
		testenv.Program(t, program)
	}
	snapshot := "0.0.0+" + shell(t, checkout, "git rev-parse --short=12 HEAD")
	// The clones borrow these, since installing them takes a network.
	compiler, err := filepath.Abs(checkout + "/node/node_modules")
	testenv.Check(t, err)
	shell(t, checkout, "make -s node/node_modules")

	for name, c := range map[string]struct{ tag, given, want, debian, python string }{
		"given":   {"v9.9.9", "v1.2.3-rc.1", "1.2.3-rc.1", "1.2.3~rc.1", "1.2.3rc1"},
		"tagged":  {"v1.2.3", "", "1.2.3", "1.2.3", "1.2.3"},
		"neither": {"nightly", "", snapshot, snapshot, snapshot},
	} {
		t.Run(name, func(t *testing.T) {
			source := clone(t, checkout)
			shell(t, source, `git tag "$1"; ln -s "$3" node; make -s -o node/node_modules dist wheel npm VERSION="$2"
				mkdir archive deb wheel npm
				tar -xzf dist/*_$(go env GOARCH).tar.gz -C archive
				dpkg-deb --extract dist/*_$(go env GOARCH).deb deb
				python3 -m zipfile --extract dist/*.whl wheel; chmod +x wheel/*.data/scripts/gojail
				tar -xzf dist/*.tgz -C npm`, c.tag, c.given, compiler)
			for script, want := range map[string]string{
				"bin/gojail version":                                      "gojail " + c.want + " ",
				"archive/*/bin/gojail version":                            "gojail " + c.want + " ",
				"deb/usr/bin/gojail version":                              "gojail " + c.want + " ",
				"wheel/*.data/scripts/gojail version":                     "gojail " + c.want + " ",
				"npm/package/bin/gojail version":                          "gojail " + c.want + " ",
				"ls archive":                                              "gojail_" + c.want + "_linux_",
				"dpkg-deb --field dist/*_amd64.deb Version":               c.debian + "\n",
				"grep ^Version: wheel/*.dist-info/METADATA":               "Version: " + c.python + "\n",
				`node -p 'require("./npm/package/package.json").version'`: c.want + "\n",
			} {
				if got := shell(t, source, script) + "\n"; !strings.HasPrefix(got, want) {
					t.Errorf("%s: %q, want %q", script, got, want)
				}
			}
			if c.given == "" {
				alone := shell(t, source+"/python", `python3 -B -c 'import build_wheel; print(build_wheel.build_wheel("."))'`)
				if alone != "gojail-"+c.python+"-py3-none-any.whl" {
					t.Errorf("the Python package alone is %s", alone)
				}
			}
			shell(t, source, `for copy in wheel/*.dist-info npm/package deb/usr/share/doc/gojail; do
				diff -r archive/*/share/doc/gojail/licenses "$copy/licenses"; done`)
		})
	}
}
