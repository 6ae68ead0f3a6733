package jail

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gojail/gojail/internal/text/printable"
	"github.com/gojail/gojail/internal/text/shellquote"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/rootfs"
)

// Explain describes, for a person, the jail that Run would build. It runs nothing, and
// refuses what Run would refuse in the Spec. The text's layout may change.
func Explain(spec Spec) (string, error) {
	p, plan, err := planOnly(spec)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = printable.Line(cells[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	p.explainProgram(plan, row)
	fmt.Fprint(table, "\nmounts (all nosuid; nodev but for devices)\n")
	explainMounts(&plan.walls.Root, row)
	fmt.Fprint(table, "\nseccomp (the first rule that matches decides)\n")
	for _, rule := range append(plan.walls.Filter.Summary(), plan.walls.Filter.Default()) {
		row("", rule.String())
	}
	err = table.Flush()
	return text.String(), err
}

// planOnly plans a run that will not take place.
func planOnly(spec Spec) (*planner, *plan, error) {
	p, err := newPlanner(spec)
	if err != nil {
		return nil, nil, err
	}
	defer p.close()
	if _, err := p.newBackend(); err != nil {
		return nil, nil, err
	}
	plan, err := p.plan(spec.ownJob())
	return p, plan, err
}

func (p *planner) explainProgram(plan *plan, row func(...string)) {
	spec, limits := &p.spec, plan.job.Limits
	orNone := func(set bool, text string) string {
		if set {
			return text
		}
		return "none"
	}
	row("command", shellquote.Join(plan.program.Args))
	row("executable", strings.Join(plan.program.Paths, " or "))
	row("directory", plan.program.Dir)
	isolation := "fresh user, mount, PID, network, IPC, UTS and cgroup namespaces"
	if spec.Isolation == isolationGVisor {
		isolation = "gVisor's kernel (runsc), inside " + isolation
	}
	row("isolation", isolation)
	row("user", fmt.Sprintf("%d:%d, no capabilities, no_new_privs", plan.walls.UID, plan.walls.GID))
	row("memory", units.FormatSize(limits.Memory)+", no swap")
	row("pids", strconv.Itoa(limits.Pids))
	row("cpus", fmt.Sprint(limits.CPUs))
	row("cpu-time", orNone(limits.CPUTime > 0, limits.CPUTime.String()))
	row("timeout", orNone(limits.Timeout > 0, limits.Timeout.String()))
	row("network", orNone(p.egress != nil, "through a proxy, to "+strings.Join(spec.Network.AllowHosts, ", ")))
	if p.egress != nil && spec.Network.AllowECH {
		row("", "and, by Encrypted Client Hello, to other sites on their servers")
	}
	row("audit", orNone(spec.Audit != "", spec.Audit))
	policy := spec.Policy
	if scheme, rest, isURL := strings.Cut(policy, "://"); isURL { // without its credentials
		policy = scheme + "://" + rest[strings.LastIndexByte(rest, '@')+1:]
	}
	row("policy", orNone(policy != "", policy))
	heading := "environment"
	for _, pair := range plan.program.Env {
		if name, value, _ := strings.Cut(pair, "="); value != "" && lastValue(plan.job.Env, name) == value {
			pair = name + "=(as given)" // it may be a secret
		}
		row(heading, pair)
		heading = ""
	}
}

func explainMounts(root *rootfs.Layout, row func(...string)) {
	if root.Tree != "" {
		row("", "/", "ro", "tree", root.Tree)
	} else {
		row("", "/", "ro", "tmpfs", "")
	}
	for _, m := range root.Mounts {
		mode, detail := string(modeOf(m)), m.Source
		switch m.Kind {
		case rootfs.Tmpfs:
			if detail = units.FormatSize(m.Size); m.NoExec {
				detail += ", noexec"
			}
		case rootfs.File:
			detail = "made up"
		case rootfs.Dir, rootfs.Link, rootfs.Device:
			mode = ""
		}
		row("", m.Target, mode, string(m.Kind), detail)
	}
}
