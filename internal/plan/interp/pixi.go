package interp

import (
	"encoding/json"
	"fmt"
	"path/filepath"
)

// trampolineConfig returns where `pixi global` says what prog starts, if prog is one of its trampolines.
func trampolineConfig(prog program) string {
	return filepath.Dir(prog.real) + "/trampoline_configuration/" + filepath.Base(prog.real) + ".json"
}

func isPixiTrampoline(prog program) bool {
	return prog.isNative() && !isSystem(prog.real) && exists(trampolineConfig(prog))
}

// pastTrampoline returns the program that a trampoline starts, which must be in one of pixi's environments.
func (r *resolver) pastTrampoline(trampoline program) (program, error) {
	path := trampolineConfig(trampoline)
	text, _ := readConfig(path)
	var config struct{ Exe string }
	_ = json.Unmarshal([]byte(text), &config) // it then names no program
	home := filepath.Dir(filepath.Dir(trampoline.real))
	envs, _, _ := trace(home + "/envs")
	dir, _, _ := trace(filepath.Dir(config.Exe))
	prog, ok := inspect(config.Exe)
	if !ok || !filepath.IsAbs(config.Exe) || envs == "" || !within(dir, envs) {
		return program{}, fmt.Errorf("%q names no program in %q: run `pixi global sync`", path, home+"/envs")
	}
	r.shimDirs = append(r.shimDirs, filepath.Dir(prog.path))
	return prog, nil
}
