package session

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gojail/gojail/jail"
)

// withAbsolutePaths keeps the same words, typed in another directory, from passing for the same flags.
func withAbsolutePaths(spec jail.Spec) jail.Spec {
	spec.Volumes, spec.Tools = slices.Clone(spec.Volumes), slices.Clone(spec.Tools)
	paths := []*string{&spec.OutputDir, &spec.RootFS, &spec.Kernel}
	for i := range spec.Volumes {
		paths = append(paths, &spec.Volumes[i].Host)
	}
	for i, tool := range spec.Tools {
		if strings.Contains(tool, "/") {
			paths = append(paths, &spec.Tools[i])
		}
	}
	if spec.Audit != jail.DefaultAudit {
		paths = append(paths, &spec.Audit)
	}
	if !strings.Contains(spec.Policy, "://") {
		paths = append(paths, &spec.Policy)
	}
	for _, path := range paths {
		// One that is not there stays as it was typed, for the message, unless it is to be made.
		if _, err := os.Lstat(*path); *path != "" && (err == nil || path == &spec.OutputDir || path == &spec.Audit) {
			*path, _ = filepath.Abs(*path)
		}
	}
	return spec
}

// fixedFlags returns the values of the flags that only a session's first step sets. One that was not given has none.
func fixedFlags(s *jail.Spec) map[string][]string {
	return map[string][]string{
		"volume": given(s.Volumes...), "tmpfs": given(s.Tmpfs...), "output": given(s.OutputDir), "user": given(s.User),
		"python": given(s.Python), "preload": s.Preload, "tool": s.Tools, "preset": given(s.Preset), "ulimit": given(s.Stack),
		"allow-host": s.Network.AllowHosts, "add-host": s.Network.AddHosts, "allow-ech": given(s.Network.AllowECH),
		"allow-url": s.Network.AllowURLs, "secret": quoted(s.Network.Secrets),
		"upstream-proxy": given(s.Network.UpstreamProxy), "publish": given(s.Ports...),
		"allow-syscall": s.Seccomp.Allow, "seccomp": given(string(s.Seccomp.Profile)), "trace-denied": given(s.Seccomp.TraceDenied),
		"audit":  slices.DeleteFunc([]string{s.Audit}, func(log string) bool { return log == jail.DefaultAudit }),
		"policy": given(s.Policy), "rootfs": given(s.RootFS), "image": given(s.Image), "isolation": given(s.Isolation),
		"kernel": given(s.Kernel), "accel": given(s.Accel),
		"config language": quoted(s.Languages), "cgroup-parent": given(s.CgroupParent), "require-cgroups": given(s.RequireCgroups),
	}
}

func quoted[T jail.Language | jail.Secret](list []T) (texts []string) {
	for _, item := range list {
		texts = append(texts, fmt.Sprintf("%q", any(item)))
	}
	return texts
}

func given[T comparable](values ...T) (texts []string) {
	var unset T
	for _, value := range values {
		if value != unset {
			texts = append(texts, fmt.Sprintf("%#v", value))
		}
	}
	return texts
}

// refuseOtherFlags lets a later step repeat the first one's.
func refuseOtherFlags(first, later *jail.Spec) error {
	var others []string
	own := fixedFlags(first)
	for flag, values := range fixedFlags(later) {
		if slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(own[flag], value) }) {
			others = append(others, "--"+flag)
		}
	}
	if others == nil {
		return nil
	}
	slices.Sort(others)
	return errFixed(strings.Join(others, " and "))
}

func errFixed(flag string) error {
	return fmt.Errorf("a session keeps the flags of its first step, and this one has another %s: "+
		"leave that out, or start anew after --close", flag)
}
