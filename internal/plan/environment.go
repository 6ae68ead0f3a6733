package plan

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/rootfs"
)

const (
	systemPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	launcherDir = "/etc/gojail"
)

func checkEnvironment(env []string) error {
	for _, pair := range env {
		name, _, found := strings.Cut(pair, "=")
		if !found || name == "" || len(pair) > maxArgument || strings.Contains(pair, "\x00") {
			return fault.Invalid("the variable %.40q is not NAME=VALUE, has a NUL byte or is over 128 KiB", name)
		}
	}
	return nil
}

func lastValue(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value
		}
	}
	return ""
}

// planEnvironment also completes what depends on it: where the program is looked for.
func (p *Planner) planEnvironment(plan *Plan, binDirs []string) {
	program, limits := &plan.Program, plan.Job.Limits
	hasLaunchers := plan.Box.Root.Has(launcherDir + "/java")
	if hasLaunchers {
		binDirs = append(slices.Clip(binDirs), launcherDir)
	}
	env := make([]string, 0, 16)
	env = append(env, "PATH="+strings.Join(append(slices.Clip(binDirs), systemPath), ":"), "LANG=C.UTF-8")
	if p.Image != nil {
		env = append(env, p.Image.Env...)
	}
	env = append(env, "HOME="+rootfs.Home)
	env = appendRuntimeLimits(env, limits)
	if hasLaunchers {
		env = append(env, "JAVA_OPTS="+strings.Join(javaOptions(limits), " "))
	}
	if p.Spec.Terminal {
		env = append(env, "TERM="+cmp.Or(os.Getenv("TERM"), "xterm"))
	}
	if plan.Job.Language == "python" && program.Dir != rootfs.Home { // as `python -c` would have it
		env = append(env, "PYTHONPATH="+program.Dir)
	}
	if job := &plan.Job; job.Language != "python" && !job.IsAttached && (job.Live[0] != nil || job.Background) {
		env = append(env, "PYTHONUNBUFFERED=1") // or someone who watches would see nothing
	}
	if p.Spec.Preset == BuildPreset {
		env = append(env, "npm_config_update_notifier=false")
		if p.Egress == nil {
			env = append(env, "CARGO_NET_OFFLINE=true")
		}
	}
	if p.Egress != nil {
		env = append(env, p.Egress.Env(sandbox.Hostname)...)
	}
	program.Env = lastOfEachName(append(env, plan.Job.Env...))

	switch name := program.Args[0]; {
	case program.Paths != nil:
	case strings.Contains(name, "/"):
		program.Paths = []string{name}
	default:
		for dir := range strings.SplitSeq(lastValue(program.Env, "PATH"), ":") {
			program.Paths = append(program.Paths, cmp.Or(dir, ".")+"/"+name)
		}
	}
	switch path.Base(program.Args[0]) {
	case "java":
		program.Args = slices.Insert(program.Args, 1, javaOptions(limits)...)
	case "javac":
		for _, option := range javaOptions(limits) {
			program.Args = slices.Insert(program.Args, 1, "-J"+option)
		}
	}
}

func lastOfEachName(env []string) []string {
	kept := env[:0]
	places := make(map[string]int, len(env))
	for _, pair := range env {
		name, _, _ := strings.Cut(pair, "=")
		if at, seen := places[name]; seen {
			kept[at] = pair
		} else {
			places[name], kept = len(kept), append(kept, pair)
		}
	}
	return kept
}

// appendRuntimeLimits tells runtimes the limits. They would size themselves by the host,
// and on a big one run into the limits before doing any work.
func appendRuntimeLimits(env []string, limits Limits) []string {
	processors, mebibytes := strconv.Itoa(limits.processors()), limits.Memory>>20
	for _, name := range [...]string{"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHON_CPU_COUNT", "GOMAXPROCS",
		"RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "PYTEST_XDIST_AUTO_NUM_WORKERS", "NUMBA_NUM_THREADS", "DOTNET_PROCESSOR_COUNT"} {
		env = append(env, name+"="+processors)
	}
	return append(env, "NODE_OPTIONS=--max-old-space-size="+strconv.FormatInt(max(mebibytes*5/8, 16), 10)+
		" --max-semi-space-size="+strconv.FormatInt(min(max(mebibytes/32, 1), 16), 10))
}

func javaOptions(limits Limits) []string {
	return []string{
		"-XX:MaxRAM=" + strconv.FormatInt(limits.Memory, 10), "-XX:MaxRAMPercentage=50",
		"-XX:ActiveProcessorCount=" + strconv.Itoa(limits.processors()),
	}
}

// javaLaunchers pass JAVA_OPTS on to the system's Java. Every variable that the JVM reads
// by itself makes it print a notice on stderr.
func (p *Planner) javaLaunchers() (launchers []rootfs.Mount) {
	if p.Tree != "" {
		return nil
	}
	for _, tool := range [...][2]string{{"java", "$JAVA_OPTS"}, {"javac", "${JAVA_OPTS:+$(printf ' -J%s' $JAVA_OPTS)}"}} {
		if _, err := os.Lstat("/usr/bin/" + tool[0]); err != nil {
			break
		}
		launchers = append(launchers, rootfs.Mount{
			Kind: rootfs.File, Target: launcherDir + "/" + tool[0],
			Source: "#!/bin/sh\nexec /usr/bin/" + tool[0] + " " + tool[1] + " \"$@\"\n",
		})
	}
	return launchers
}
