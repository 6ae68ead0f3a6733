package plan

import (
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/rootfs"
)

func supportMounts() (mounts []rootfs.Mount) {
	for _, file := range snippet.Support() {
		mounts = append(mounts, rootfs.Mount{Kind: rootfs.File, Target: snippet.SupportDir + "/" + file[0], Source: file[1]})
	}
	return mounts
}

// addSupport has a snippet's interpreter run the support files first, unless a volume covers them.
func (p *Planner) addSupport(plan *Plan) {
	program := &plan.Program
	if plan.Job.Language == "" || p.InVolume(snippet.SupportDir) {
		return
	}
	switch {
	case plan.Job.Language == "python":
		path := strings.TrimSuffix(snippet.SupportDir+":"+lastValue(program.Env, "PYTHONPATH"), ":")
		program.Env = lastOfEachName(append(program.Env, "PYTHONPATH="+path))
	case plan.Language.RunsInNode() && program.Dir != rootfs.Home:
		program.Args = slices.Insert(program.Args, 1, "--require", snippet.SupportDir+"/workdir.cjs")
	}
}
