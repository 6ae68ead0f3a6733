package helptext

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Ungrouped heads the flags that headings lacks, so that none is left out of the help. A test refuses it.
const Ungrouped = "Other"

// A Group is the flags under one heading.
type Group struct {
	Heading string
	Flags   []*pflag.Flag
}

type heading struct{ text, flags string }

// headings is the order of a command's help. It lies apart from the declarations, which every run pays for.
func headings(command string) []heading {
	switch command {
	case "audit":
		return []heading{{"Which runs", "last since status label"}, {"Input and output", "audit json"}}
	case "bench":
		return []heading{
			{"What to measure", "only peers baseline image python"},
			{"How to measure", "runs gap concurrency"},
			{"Output", "json"},
		}
	case "doctor":
		return []heading{{"Flags", "json cgroup-parent kernel accel"}}
	case "image":
		return []heading{{"Limits", "max-size max-entries"}, {"Registry", "plain-http"}, {"Output", "quiet json"}}
	}
	return []heading{ // of the commands that describe a jail
		{"Everyday", "lang listen jobs resume oci volume workdir env memory timeout allow-host output json"},
		{"Clients", "token-file allow-origin"},
		{"Replies and judging", "block cases compare checker stop-on-failure tests"},
		{"Programs", "tool preset python image rootfs"},
		{"Files and settings", "tmpfs patch env-file config user"},
		{"More limits", "cpus cpu-time pids-limit max-output ulimit compile-memory compile-timeout"},
		{"Network", "allow-url secret publish add-host upstream-proxy allow-ech"},
		{"Sessions", "session close max-sessions session-idle"},
		{"Warm starts", "keep-warm preload cold"},
		{"Audit and policy", "audit label name policy"},
		{"Isolation", "isolation kernel accel cgroup-parent require-cgroups"},
		{"System calls", "trace-denied allow-syscall seccomp"},
		{"MCP results", "always-structured"},
	}
}

// Groups sorts the flags that are not hidden under their headings. The set's name starts with the command line.
func Groups(flags *pflag.FlagSet) (groups []Group) {
	var left []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			left = append(left, flag)
		}
	})
	command, _, _ := strings.Cut(strings.TrimPrefix(flags.Name(), "gojail "), " ")
	for _, h := range headings(command) {
		group := Group{Heading: h.text}
		for name := range strings.FieldsSeq(h.flags) {
			if i := slices.Index(left, flags.Lookup(name)); i >= 0 {
				group.Flags = append(group.Flags, left[i])
				left = slices.Delete(left, i, i+1)
			}
		}
		if group.Flags != nil {
			groups = append(groups, group)
		}
	}
	if len(left) > 0 {
		groups = append(groups, Group{Ungrouped, left})
	}
	return groups
}
