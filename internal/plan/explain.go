package plan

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

// Explain describes a plan for a person.
func (p *Planner) Explain(plan *Plan) (string, error) {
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
	explainMounts(&plan.Box.Root, row)
	fmt.Fprint(table, "\nseccomp (the first rule that matches decides)\n")
	for _, rule := range append(plan.Box.Filter.Summary(), plan.Box.Filter.Default()) {
		row("", rule.String())
	}
	err := table.Flush()
	return text.String(), err
}

func (p *Planner) explainProgram(plan *Plan, row func(...string)) {
	spec, limits := &p.Spec, plan.Job.Limits
	orNone := func(set bool, text string) string {
		if set {
			return text
		}
		return "none"
	}
	row("command", shellquote.Join(plan.Program.Args))
	row("executable", strings.Join(plan.Program.Paths, " or "))
	row("directory", plan.Program.Dir)
	row("isolation", p.Isolation.description)
	row("user", fmt.Sprintf("%d:%d, no capabilities, no_new_privs", plan.Box.UID, plan.Box.GID))
	if spec.Preset != "" {
		row("preset", spec.Preset)
	}
	if len(p.tools.Tools) > 0 {
		row("tools", strings.Join(p.tools.Tools, " "))
	}
	row("memory", units.FormatSize(limits.Memory)+", no swap")
	row("pids", strconv.Itoa(limits.Pids))
	row("cpus", fmt.Sprint(limits.CPUs))
	row("cpu-time", orNone(limits.CPUTime > 0, limits.CPUTime.String()))
	row("timeout", orNone(limits.Timeout > 0, limits.Timeout.String()))
	if stack := plan.Box.Stack; stack.Soft != 0 {
		size := func(limit int64) string { return orNone(limit > 0, units.FormatSize(limit)) }
		row("stack limit", size(stack.Soft)+"; hard: "+size(stack.Hard))
	}
	row("network", orNone(p.Egress != nil, "through a proxy, to "+strings.Join(spec.Network.AllowHosts, ", ")))
	if p.Egress != nil && spec.Network.AllowECH {
		row("", "and, by Encrypted Client Hello, to other sites on their servers")
	}
	for _, rule := range spec.Network.AllowURLs {
		row("allowed URL", rule)
	}
	for _, secret := range spec.Network.Secrets {
		row("secret", secret.Name+", in headers to "+strings.Join(secret.Hosts, ", "))
	}
	if p.trust != nil {
		row("decrypted", strings.Join(p.Egress.Decrypted(), ", "))
	}
	for _, port := range spec.Ports {
		row("published", fmt.Sprintf("port %d, at %s of the host's %s", port.Jail,
			map[bool]string{true: "a free port", false: "port " + strconv.Itoa(port.Host)}[port.Host == 0], port.HostIP))
	}
	row("audit", orNone(spec.Audit != "", spec.Audit))
	policy := spec.Policy
	if scheme, rest, isURL := strings.Cut(policy, "://"); isURL { // without its credentials
		policy = scheme + "://" + rest[strings.LastIndexByte(rest, '@')+1:]
	}
	row("policy", orNone(policy != "", policy))
	heading := "environment"
	for _, pair := range plan.Program.Env {
		if name, value, _ := strings.Cut(pair, "="); value != "" && lastValue(plan.Job.Env, name) == value {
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
		mode, detail := ModeOf(m), m.Source
		switch m.Kind {
		case rootfs.Tmpfs:
			detail = units.FormatSize(m.Size)
			if m.NoExec {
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
