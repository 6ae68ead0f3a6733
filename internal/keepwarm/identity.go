package keepwarm

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/helper"
	"github.com/gojail/gojail/internal/plan"
	"github.com/gojail/gojail/internal/sandbox/script"
	"github.com/gojail/gojail/internal/sysfile"
)

// identify returns all that a run and its helper must agree on, and the start of their socket's name.
// Every user can list such names, so nothing of the environment goes into it.
func identify(warm *plan.Warm) (identity []byte, name string) {
	identity = appendStanding(append(make([]byte, 0, 8192), warm.Fingerprint...))
	sum := fnv.New64a()
	sum.Write(identity)
	for _, pair := range warm.Env {
		identity = append(append(identity, pair...), 0)
	}
	return identity, kind.Address(fmt.Sprintf("%x/", sum.Sum64()))
}

// appendStanding adds what a jail takes from the process that builds it.
func appendStanding(text []byte) []byte {
	const resources = 16
	for _, file := range [...]string{"/proc/self/exe", "/"} {
		var stat unix.Stat_t
		_ = unix.Stat(file, &stat)
		text = append(text, script.Bytes(stat.Dev, stat.Ino)...)
		if file != "/" {
			text = append(text, script.Bytes(stat.Ctim)...)
		}
	}
	for _, kind := range [...]string{"user", "mnt", "pid", "cgroup", "time_for_children"} { // the network's holds the socket
		text = append(text, helper.Namespace("self", kind)...)
	}
	cgroups, _ := sysfile.Read(unix.AT_FDCWD, "/proc/self/cgroup")
	status, _ := sysfile.Read(unix.AT_FDCWD, "/proc/self/status")
	text = append(text, cgroups...)
	for line := range strings.Lines(status) {
		name, _, _ := strings.Cut(line, ":")
		if slices.Contains([]string{"Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp_filters", "Cpus_allowed"}, name) {
			text = append(text, line...)
		}
	}
	for resource := range resources {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit)
		text = append(text, script.Bytes(limit)...)
	}
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	return append(text, byte(priority))
}
