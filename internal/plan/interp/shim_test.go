package interp

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func installs(store string, versions ...string) files {
	all := files{"system/python": native}
	for _, version := range versions {
		maps.Copy(all, python(store+"/"+version))
	}
	return all
}

func pyenv(versions ...string) files {
	all := installs("pyenv/versions", versions...)
	all["pyenv/shims/python"] = "#!/usr/bin/env bash\nexport PYENV_ROOT=\"@/pyenv\"\nexec \"@/pyenv/libexec/pyenv\" exec \"$program\" \"$@\"\n"
	return all
}

type selectionCase struct {
	files files
	env   string
	want  string // part of the path, or of the error after a "!"
}

func checkSelections(t *testing.T, manager files, shims, command string, cases []selectionCase) {
	t.Helper()
	for _, c := range cases {
		in, err := newTree(t, manager, c.files).resolve(command, c.env, "PATH=@/"+shims+":@/system")
		if message, fails := strings.CutPrefix(c.want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), message) || errors.Is(err, ErrNotFound) {
				t.Errorf("%.200q %s: got %s, %v; want the error %q", c.files, c.env, in.Path, err, message)
			}
		} else if err != nil || !strings.Contains(in.Path, "/"+c.want+"/") {
			t.Errorf("%.200q %s: got %s, %v; want %s", c.files, c.env, in.Path, err, c.want)
		}
	}
}

func TestPyenv(t *testing.T) {
	const local = "home/work/.python-version"
	manager := pyenv("3.9.2", "3.12.2", "3.12.10", "3.13.0t", "3.14.0rc1", "3.9.2/envs/app")
	maps.Copy(manager, python("elsewhere"))
	maps.Copy(manager, files{"pyenv/version": "3.9.2\n", "pyenv/versions/app": "-> 3.9.2/envs/app", "pyenv/versions/bare/bin/other": native})
	checkSelections(t, manager, "pyenv/shims", "python", []selectionCase{
		{want: "3.9.2"},
		{files: files{"pyenv/version": ""}, want: "system"},
		{files: files{"home/.python-version": "3.12.2"}, want: "3.12.2"},
		{files: files{local: "\ufeff# pinned\r\n\r\n  3.12 # why\r\n"}, want: "3.12.10"},
		{files: files{local: "\xff\xfe3\x00.\x009\x00\r\x00\n\x00", "pyenv/version": "3.12"}, want: "3.9.2"},
		{files: files{local: "3.12"}, env: "PYENV_VERSION=3.9", want: "3.9.2"},
		{files: files{"x/.python-version": "3.12.2"}, env: "PYENV_DIR=@/x", want: "3.12.2"},
		{files: files{local: "bare\n3.12.2\n3.9.2"}, want: "3.12.2"},
		{files: files{local: "3.9.2/envs/app"}, want: "envs/app"},
		{env: "PYENV_VERSION=app", want: "app"},
		{env: "PYENV_VERSION=3", want: "3.12.10"},
		{env: "PYENV_VERSION=3.13t", want: "3.13.0t"},
		{env: "PYENV_VERSION=python-3.9", want: "3.9.2"},
		{env: "PYENV_VERSION=system:3.9", want: "system"},
		{env: "PYENV_VERSION=bare", want: "system"},
		{env: "PYENV_VERSION=3.1", want: `!"3.1" that "PYENV_VERSION" selects is not installed`},
		{files: files{local: "../../elsewhere"}, want: "!not installed"},
		{files: files{local: "3.9.2/envs/../../../../elsewhere"}, want: "!not installed"},
		{files: files{local: "-> ../token", "home/token": strings.Repeat("s", 40)}, want: "!Python version that"},
		{files: files{local: strings.Repeat("3.12\n", maxVersions+1)}, want: "!more than 32 versions"},
		{files: files{local: "3.12" + strings.Repeat("\n", maxConfigSize)}, want: "3.9.2"},
	})
}

func TestVersionFileThatIsAFIFOIsIgnored(t *testing.T) {
	host := newTree(t, pyenv("3.9.2", "3.12.2"), files{"pyenv/version": "3.9.2", "home/.python-version": "3.12.2"})
	must(t, syscall.Mkfifo(host.root+"/home/work/.python-version", 0o600))
	if in, err := host.resolve("@/pyenv/shims/python"); err != nil || !strings.Contains(in.Path, "3.12.2") {
		t.Errorf("got %s, %v", in.Path, err)
	}
}

func TestAsdf(t *testing.T) {
	const local = "home/work/.tool-versions"
	manager := installs("asdf/installs/python", "3.9.2", "3.12.2", "ref-abc")
	manager["asdf/shims/python"] = "#!/usr/bin/env bash\n# asdf-plugin: python 3.9.2\n# asdf-plugin: python 3.12.2\nexec asdf exec \"python\"\n"
	manager["home/.tool-versions"] = "python 3.9.2\n"
	checkSelections(t, manager, "asdf/shims", "python", []selectionCase{
		{files: files{local: "nodejs 20.1.0\n"}, want: "3.9.2"},
		{files: files{local: "python\t3.5.0 3.12.2 # why\r\n"}, want: "3.12.2"},
		{files: files{local: "python ref:abc"}, want: "ref-abc"},
		{files: files{local: "python system"}, want: "system"},
		{env: "ASDF_PYTHON_VERSION=3.12.2", want: "3.12.2"},
		{files: files{"home/work/.python-version": "3.12.2"}, want: "3.9.2"},
		{files: files{"home/work/.python-version": "3.12.2", "home/.asdfrc": "legacy_version_file = yes"}, want: "3.12.2"},
		{files: files{local: "python path:@/system"}, want: "!not installed"},
		{files: files{"home/.tool-versions": ""}, want: "!no version set"},
	})
}

func TestMise(t *testing.T) {
	const local = "home/work/mise.toml"
	manager := installs("mise/installs/python", "3.9.2", "3.12.2")
	maps.Copy(manager, files{"bin/mise": native, "mise/shims/python": "-> @/bin/mise", "config/mise/config.toml": "tools.python = '3.9'"})
	checkSelections(t, manager, "mise/shims", "python", []selectionCase{
		{want: "system"},
		{env: "XDG_CONFIG_HOME=@/config", want: "3.9.2"},
		{env: "MISE_PYTHON_VERSION=3.12", want: "3.12.2"},
		{files: files{local: "[tools]\nnode = '1'\npython = 'latest'"}, env: "XDG_CONFIG_HOME=@/config", want: "3.12.2"},
		{files: files{local: "[tools]\n'core:python' = [{version = '3.9'}, '3.12']"}, want: "3.9.2"},
		{files: files{local: "tools.python = '3.9'", "home/work/mise.local.toml": "tools.python = '3.12'"}, want: "3.12.2"},
		{files: files{local: "tools.python = '3.9'", "home/work/mise.ci.toml": "tools.python = '3.12'"}, env: "MISE_ENV=ci", want: "3.12.2"},
		{files: files{"home/.tool-versions": "python 3.9"}, want: "3.9.2"},
		{files: files{local: "tools.python = {path = '@/system'}"}, want: "!not installed"},
		{files: files{local: "[tools"}, want: "!mise.toml"},
	})
}

func miseLock(versions ...string) (text string) {
	for _, version := range versions {
		text += "[[tools.python]]\nversion = '" + version + "'\nbackend = 'core:python'\n"
	}
	return text
}

// Each case is put to the real mise too.
func TestMiseLocks(t *testing.T) {
	const config, lock, loose = "home/work/mise.toml", "home/work/mise.lock", "tools.python = '3.12'\n"
	const global, globalLock = "home/.config/mise/config.toml", "home/.config/mise/mise.lock"
	first, second := miseLock("3.12.1"), miseLock("3.12.2")
	mise := testenv.Program(t, "mise")
	manager := installs("mise/installs/python", "3.9.2", "3.12.1", "3.12.2", "3.12.3")
	maps.Copy(manager, files{"bin/mise": native, "mise/shims/python": "-> @/bin/mise", config: loose})
	cases := []selectionCase{
		{want: "3.12.3"},
		{files: files{lock: first}, want: "3.12.1"},
		{files: files{lock: first + strings.Repeat("#\n", maxConfigSize)}, want: "3.12.1"},
		{files: files{lock: miseLock("3.9.2")}, want: "3.12.3"},
		{files: files{lock: miseLock("3.9.2", "3.12.1", "3.12.2")}, want: "3.12.1"},
		{files: files{lock: miseLock("3.9.2", "3.12.1"), config: "tools.python = 'latest'"}, want: "3.12.1"},
		{files: files{lock: first, config: "tools.python = '3.1'"}, want: "3.12.1"},
		{files: files{lock: "[[tools"}, want: "3.12.3"},
		{files: files{"home/mise.lock": first}, want: "3.12.3"},
		{files: files{"home/work/mise.local.lock": second, lock: first}, want: "3.12.1"},
		{files: files{"home/work/mise.local.toml": loose, "home/work/mise.local.lock": second, lock: first},
			want: "3.12.2"},
		{files: files{"home/work/mise.local.toml": loose, lock: first}, want: "3.12.3"},
		{files: files{"home/work/.mise.ci.toml": loose, "home/work/mise.ci.lock": second},
			env: "MISE_ENV=ci", want: "3.12.2"},
		{files: files{config: "", "home/work/.mise/config.toml": loose, "home/work/.mise/mise.lock": first},
			want: "3.12.1"},
		{files: files{config: "", global: loose, globalLock: second, lock: first}, want: "3.12.2"},
		{files: files{config: "", "home/work/.tool-versions": "python 3.12", lock: first}, want: "3.12.1"},
		{files: files{lock: first, "home/work/mise.local.lock": second}, env: "MISE_PYTHON_VERSION=3", want: "3.12.2"},
		{files: files{lock: first, global: loose, globalLock: second}, env: "MISE_PYTHON_VERSION=3", want: "3.12.2"},
		{files: files{lock: first}, env: "MISE_LOCKFILE=0", want: "3.12.3"},
		{files: files{lock: first, global: "settings.lockfile = false"}, want: "3.12.3"},
		{files: files{lock: first, "mise/installs/python/mine": "-> @/system"}, want: "3.12.3"},
	}
	for _, c := range cases {
		host := newTree(t, manager, c.files)
		which := exec.Command(mise, "which", "python")
		which.Dir = host.expand("@/home/work")
		which.Env = strings.Fields(host.expand(
			"HOME=@/home MISE_DATA_DIR=@/mise MISE_TRUSTED_CONFIG_PATHS=@ MISE_OFFLINE=1 " + c.env))
		if path, err := which.CombinedOutput(); !strings.Contains(string(path), "/"+c.want+"/bin/python") {
			t.Errorf("%.200q %s: mise itself says %s, %v", c.files, c.env, path, err)
		}
	}
	const monorepo = "monorepo_root = true\nmonorepo.lockfile = true"
	checkSelections(t, manager, "mise/shims", "python", append(cases, []selectionCase{
		{files: files{"home/mise.toml": monorepo, "home/mise.lock": second, lock: first}, want: "3.12.2"},
		{files: files{lock: miseLock("3.12.1", "3.9.2"), config: "tools.python = 'prefix:3.1'"}, want: "!not installed"},
		{files: files{lock: miseLock("3.12.9")}, want: `!mise.lock" selects is not installed`},
		{files: files{lock: miseLock("3.12.1/../../../../system")}, want: "!not installed"},
	}...))
}

func TestPixi(t *testing.T) {
	const config = "pixi/bin/trampoline_configuration/python.json"
	manager := python("pixi/envs/a")
	maps.Copy(manager, files{"pixi/bin/python": native, "system/key": native, "pixi/envs/a/out": "-> @/system"})
	checkSelections(t, manager, "pixi/bin", "python", []selectionCase{
		{files: files{config: `{"exe": "@/pixi/envs/a/bin/python"}`}, want: "envs/a/bin"},
		{files: files{config: `{"exe": "@/pixi/envs/gone/bin/python"}`}, want: "!pixi global sync"},
		{files: files{config: `{"exe": "@/system/key"}`}, want: "!names no program"},
		{files: files{config: `{"exe": "@/pixi/envs/../../system/key"}`}, want: "!names no program"},
		{files: files{config: `{"exe": "@/pixi/envs/a/out/key"}`}, want: "!names no program"},
		{files: files{config: `{`}, want: "!names no program"},
	})
}

func TestRustup(t *testing.T) {
	manager := files{
		"home/.cargo/bin/rustup": native, "home/.cargo/bin/cargo": "-> rustup",
		"home/.rustup/settings.toml":                      "default_toolchain = 'stable-x'",
		"home/.rustup/toolchains/stable-x/bin/cargo":      native,
		"home/.rustup/toolchains/stable-x/lib/rustlib/a":  "",
		"home/.rustup/toolchains/nightly-x/bin/cargo":     native,
		"home/.rustup/toolchains/nightly-2020-01-01-x/ok": "",
	}
	checkSelections(t, manager, "home/.cargo/bin", "cargo", []selectionCase{
		{want: "stable-x"},
		{env: "RUSTUP_TOOLCHAIN=nightly", want: "nightly-x"},
		{files: files{"home/rust-toolchain": "nightly\n"}, want: "nightly-x"},
		{files: files{"home/work/rust-toolchain.toml": "[toolchain]\nchannel = 'nightly'"}, want: "nightly-x"},
		{files: files{"home/.rustup/settings.toml": "[overrides]\n'@/home' = 'nightly-x'"}, want: "nightly-x"},
		{env: "RUSTUP_TOOLCHAIN=beta", want: "!not installed"},
	})

	host := newTree(t, manager)
	must(t, os.Remove(host.expand("@/home/.cargo/bin/cargo")))
	must(t, os.Link(host.expand("@/home/.cargo/bin/rustup"), host.expand("@/home/.cargo/bin/cargo")))
	in, err := host.resolve("@/home/.cargo/bin/cargo")
	if err != nil || !slices.Equal(in.Binds, []string{host.expand("@/home/.rustup/toolchains/stable-x")}) {
		t.Errorf("a hard link gave %+v, %v", in, err)
	}
}

func FuzzVersionFilesChooseOnlyInstalledVersions(f *testing.F) {
	for _, seed := range []string{"3.12\n", "a/envs/..", "python .. path:/", "[tools]\npython = ['../..', {version = '.'}]"} {
		f.Add(seed)
	}
	s := selection{store: f.TempDir()}
	if err := os.MkdirAll(s.store+"/3.12.1/envs/a", 0o755); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		versions := parseVersionFile(text)
		versions = append(versions, parseMiseLock(text, "python")...)
		var config miseConfig
		config.parse(text)
		for _, other := range append(config.tools, parseToolVersions(text)...) {
			versions = append(versions, other.versions...)
		}
		for _, version := range versions {
			if dir := s.installed(version); dir != "" && !within(dir, s.store+"/3.12.1") {
				t.Errorf("%q chose %s", version, dir)
			}
		}
	})
}
