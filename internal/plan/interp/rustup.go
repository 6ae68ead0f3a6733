package interp

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// isRustupProxy recognises a hard or symbolic link to the rustup beside it.
func isRustupProxy(prog program) bool {
	name := prog.name()
	if name == "rustup" ||
		!strings.HasPrefix(name, "rust") && !strings.HasPrefix(name, "cargo") && name != "clippy-driver" {
		return false
	}
	proxy, proxyErr := os.Stat(prog.real)
	rustup, rustupErr := os.Stat(filepath.Dir(prog.real) + "/rustup")
	return proxyErr == nil && rustupErr == nil && os.SameFile(proxy, rustup)
}

// rustupSelections follows RUSTUP_TOOLCHAIN, then the nearest override or toolchain file, then the default.
func (r *resolver) rustupSelections() ([]selection, error) {
	home := r.envPath("RUSTUP_HOME", ".rustup")
	toolchain, origin := r.caller.Getenv("RUSTUP_TOOLCHAIN"), "RUSTUP_TOOLCHAIN"
	if toolchain == "" {
		var err error
		if toolchain, origin, err = r.rustupToolchain(home + "/settings.toml"); err != nil {
			return nil, err
		}
	}
	store := home + "/toolchains"
	// "nightly" is short for "nightly-HOST", and never for "nightly-DATE-HOST".
	for _, name := range list(store) {
		if host, ok := strings.CutPrefix(name, toolchain+"-"); ok && host != "" && !isDigit(host[0]) {
			toolchain = name
			break
		}
	}
	return []selection{{tool: "Rust", versions: []string{toolchain}, origin: origin, store: store}}, nil
}

func (r *resolver) rustupToolchain(settingsPath string) (toolchain, origin string, err error) {
	var settings struct {
		Default   string `toml:"default_toolchain"`
		Overrides map[string]string
	}
	if text, _ := readConfig(settingsPath); toml.Unmarshal([]byte(text), &settings) != nil {
		return "", "", invalidTOML(settingsPath)
	}
	workDir, err := r.workDir()
	if err != nil {
		return "", "", err
	}
	for dir := range upward(workDir) {
		if toolchain := settings.Overrides[dir]; toolchain != "" {
			return toolchain, settingsPath, nil
		}
		for _, name := range [...]string{"rust-toolchain", "rust-toolchain.toml"} {
			path := filepath.Join(dir, name)
			text, _ := readConfig(path)
			if words := strings.Fields(text); len(words) == 1 {
				return words[0], path, nil
			}
			var file struct{ Toolchain struct{ Channel string } }
			if toml.Unmarshal([]byte(text), &file) != nil {
				return "", "", invalidTOML(path)
			}
			if file.Toolchain.Channel != "" {
				return file.Toolchain.Channel, path, nil
			}
		}
	}
	return settings.Default, settingsPath, nil
}
