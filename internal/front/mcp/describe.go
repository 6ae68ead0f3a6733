package mcp

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/front/options"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/plan/defaults"
	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/internal/text/units"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/rootfs"
)

// describeJail tells a model what the operator's flags allow. It names no secret: neither a
// variable's value, nor a proxy, nor the host's side of a volume.
func describeJail(spec jail.Spec) string {
	var tmpfs []plan.Tmpfs
	for _, t := range spec.Tmpfs {
		tmpfs = append(tmpfs, plan.Tmpfs(t))
	}
	limits, tmpfs, _ := plan.WithDefaults(spec.Preset, plan.Limits(spec.Limits), tmpfs) // the pool has checked the preset
	lines := []string{
		describeLimits(limits), describeNetwork(&spec.Network), describeFiles(spec, tmpfs),
		fmt.Sprintf("Results: save images (PNG, JPEG or GIF; at most %d, of %s each) and short text files in %s to see them. Of stdout, %s is shown: its start and end.",
			maxImages, units.FormatSize(maxImageSize), rootfs.Output,
			units.FormatSize(min(maxStdout, cmp.Or(spec.Limits.MaxOutput, maxStdout)))),
	}
	if !sessionsLast(&spec) {
		lines = append(lines, "A session here takes only Python and the file tools, and nothing in the background.")
	}
	for _, port := range spec.Ports {
		lines = append(lines, fmt.Sprintf("The user can connect to a server on the jail's port %d.", port.Jail))
	}
	if spec.Policy != "" {
		lines = append(lines, "A policy may deny a run or a connection.")
	}
	return strings.Join(append(lines, "Only the user can change these limits, with the flags that hints name."), "\n")
}

func describeLimits(l plan.Limits) string {
	times := "no timeout"
	if l.Timeout > 0 {
		times = l.Timeout.String() + " for each call"
	}
	if l.CPUTime > 0 {
		times += ", " + l.CPUTime.String() + " of CPU time"
	}
	return fmt.Sprintf("Limits: %s, %s of memory, %d processes and threads, %v CPU.",
		times, units.FormatSize(l.Memory), l.Pids, l.CPUs)
}

func describeFiles(spec jail.Spec, scratch []plan.Tmpfs) string {
	parts := []string{"the working directory is " + cmp.Or(spec.Dir, rootfs.Home)}
	for _, tmpfs := range scratch {
		parts = append(parts, fmt.Sprintf("%s is writable (%s) and ends with the jail",
			tmpfs.Path, units.FormatSize(cmp.Or(tmpfs.Size, defaults.TmpfsSize))))
	}
	for _, volume := range spec.Volumes {
		path := volume.Jail
		if path == "" {
			path, _ = filepath.Abs(volume.Host) // the pool has done so already
		}
		parts = append(parts, path+" is the user's, "+describeMode(volume.Mode))
	}
	if spec.OutputDir != "" {
		parts = append(parts, "the user gets a copy of "+rootfs.Output)
	}
	return "Files: " + strings.Join(parts, "; ") +
		". The system's programs are read-only, and the user's other files are out of sight."
}

func describeMode(mode jail.Mode) string {
	switch mode {
	case jail.ReadWrite:
		return "writable, and changes last"
	case jail.CopyOnWrite:
		return "writable, but changes go to a copy that ends with the jail"
	}
	return "read-only"
}

// sessionsLast is false where a session is no more than its Python interpreter.
func sessionsLast(spec *jail.Spec) bool { return spec.Isolation != "gvisor" }

func describeSessions(options jail.PoolOptions) string {
	return fmt.Sprintf("Each call gets a fresh jail, unless it names a session: one jail that keeps its files, and what "+
		"is left running, from call to call. There can be %d sessions, and one that is unused for %v ends.",
		cmp.Or(options.MaxSessions, defaults.MaxSessions), cmp.Or(options.SessionIdle, defaults.SessionIdle))
}

const describeNotebook = "A session's Python keeps its variables, returns the value of a final expression and " +
	"matplotlib figures, and has !command, display and magics, as a notebook does."

// describeLanguages looks for the interpreters and runs none, which would show in the audit log.
func describeLanguages(spec jail.Spec) string {
	ownRoot := spec.Image != "" || spec.RootFS != ""
	installed := func(name string) bool {
		_, err := interp.Resolve(name, interp.Caller{})
		return err == nil
	}
	var names []string
	languages, _ := options.LanguagesOf(&spec) // the pool has checked them, and found a Python that was named
	for _, language := range languages.All() {
		programs := language.Run.Programs
		if language.IsCompiled() {
			programs = language.Compile.Programs
		}
		if ownRoot || programs == nil && (spec.Python != "" || installed("python3")) || slices.ContainsFunc(programs, installed) {
			names = append(names, cmp.Or(map[string]string{"sql": "sql (SQLite's)"}[language.Name], language.Name))
		}
	}
	text := "Languages: " + cmp.Or(strings.Join(names, ", "), "none is installed")
	if ownRoot {
		text += ", as far as " + cmp.Or(spec.Image, "the jail's root") + " has their interpreters"
	}
	if len(spec.Preload) > 0 {
		text += ". These Python modules import at once: " + strings.Join(spec.Preload, ", ")
	}
	return text + "."
}

// openHosts lists what the jail can reach.
func openHosts(network *jail.Network) []string {
	hosts := slices.Concat(network.AllowHosts, network.AllowURLs)
	for _, secret := range network.Secrets {
		hosts = append(hosts, secret.Hosts...)
	}
	return hosts
}

func describeNetwork(network *jail.Network) string {
	hosts := openHosts(network)
	if len(hosts) == 0 {
		return "Network: none, so nothing can be downloaded or installed."
	}
	text := "Network: only " + strings.Join(hosts, ", ") + ", through the proxy that HTTP_PROXY and HTTPS_PROXY name."
	if len(network.AllowURLs) > 0 {
		text += " A host that has URLs here takes only those."
	}
	for _, secret := range network.Secrets {
		text += fmt.Sprintf(" $%s is a placeholder that works as the real credential in HTTPS headers (Basic too) to %s.",
			secret.Name, strings.Join(secret.Hosts, ", "))
	}
	return text
}
