package options

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/jail"
)

// docker holds the flags that ask for what a jail always is. They let a hardened `docker run`
// line paste in.
type docker struct {
	network                                      string
	capDrop, securityOptions                     []string
	readOnly, remove, interactive, tty, withInit bool
}

func (d *docker) declare(f *pflag.FlagSet) {
	f.StringVar(&d.network, "network", "none", "")
	f.StringArrayVar(&d.capDrop, "cap-drop", nil, "")
	f.StringArrayVar(&d.securityOptions, "security-opt", nil, "")
	f.BoolVar(&d.readOnly, "read-only", true, "")
	f.BoolVar(&d.remove, "rm", true, "")
	f.BoolVar(&d.withInit, "init", true, "")
	f.BoolVarP(&d.interactive, "interactive", "i", true, "")
	f.BoolVarP(&d.tty, "tty", "t", false, "")
	for _, name := range [...]string{"network", "cap-drop", "security-opt", "read-only", "rm", "init", "interactive",
		"tty"} {
		f.Lookup(name).Hidden = true
	}
}

func (d *docker) check(*jail.Spec) error {
	if keyword(d.network) != "none" {
		return fmt.Errorf("--network %s is refused: a jail has no network but the hosts that --allow-host opens", d.network)
	}
	for _, capability := range d.capDrop {
		if keyword(capability) != "all" {
			return fmt.Errorf("--cap-drop %s is refused: a jail keeps no capability, so say ALL or leave the flag out",
				capability)
		}
	}
	for _, option := range d.securityOptions {
		if !slices.Contains([]string{"no-new-privileges", "no-new-privileges:true", "no-new-privileges=true"},
			keyword(option)) {
			return fmt.Errorf("--security-opt %s is refused: only no-new-privileges is accepted; for a profile, use --seccomp FILE", option)
		}
	}
	if !d.readOnly || !d.remove || !d.withInit || !d.interactive {
		return errors.New("--read-only, --rm, --init and --interactive cannot be turned off: leave them out")
	}
	return nil
}

// insteadOfDockerFlag says what to do without a flag that only Docker has. It is "" for others.
func insteadOfDockerFlag(name string) string {
	switch name {
	case "privileged", "cap-add":
		return "a jail holds no capability; --allow-syscall NAME widens its filter"
	case "P", "publish-all", "expose":
		return "name each port, as in -p 8000"
	case "device", "gpus":
		return "a jail has none of the host's devices but the likes of /dev/null"
	case "pid", "ipc", "uts", "userns", "cgroupns":
		return "a jail always has namespaces of its own, so leave it out"
	case "d", "detach", "restart":
		return "there is no daemon; run gojail in the background, with --timeout 0"
	case "memory-swap", "memory-swappiness":
		return "a jail never has swap, so leave it out"
	case "mount":
		return "use -v HOST:JAIL[:ro|rw|cow] or --tmpfs PATH"
	case "shm-size":
		return "use --tmpfs /dev/shm:size=N"
	case "cpu-quota", "cpu-period", "cpu-shares", "cpuset-cpus":
		return "use --cpus N"
	case "runtime":
		return "for runsc, use --isolation gvisor"
	case "entrypoint":
		return "an image's entry point is never run; give the whole command after --"
	}
	return ""
}
