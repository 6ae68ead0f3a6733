// Package options turns the flags that gojail's commands share, and a config file, into a jail.Spec.
package options

import (
	"github.com/spf13/pflag"

	"github.com/gojail/gojail/jail"
)

// Jail holds the flags that describe a jail, as they were typed.
type Jail struct {
	flags *pflag.FlagSet

	config, patch                                   string
	memory, pids, cpus, cpuTime, timeout, maxOutput string
	compileMemory, compileTimeout                   string
	languages                                       []jail.Language // the config file's
	volumes, tmpfs, env, envFiles                   []string
	workdir, user, output                           string
	allowHosts, allowURLs, secrets, addHosts, ports []string
	upstreamProxy                                   string
	allowSyscalls                                   []string
	seccomp                                         string
	allowECH, traceDenied, requireCgroups           bool
	audit, policy, name                             string
	labels                                          []string
	cgroupParent, rootFS, image, isolation, python  string
	kernel, accel                                   string
	docker                                          docker
	preload, tools, ulimits                         []string
	preset                                          string
	mayPatch                                        bool // a job may ask for a diff
}

// AddJail declares the flags that describe a jail.
func AddJail(f *pflag.FlagSet) *Jail {
	o := &Jail{flags: f}
	f.StringVarP(&o.memory, "memory", "m", "", "`SIZE` of memory for all processes and tmpfs files (default 256m)")
	f.StringVar(&o.pids, "pids-limit", "", "at most `N` processes and threads (default 64)")
	f.StringVar(&o.cpus, "cpus", "", "CPU bandwidth of `N` processors (default 1)")
	f.StringVar(&o.cpuTime, "cpu-time", "", "total CPU `TIME` (default none)")
	f.StringVar(&o.timeout, "timeout", "", "wall `TIME`: 10, 1.5s, 500ms; 0 for none (default 10s)")
	f.StringVar(&o.maxOutput, "max-output", "", "keep `SIZE` of each captured stream (default 1m)")
	f.StringVar(&o.compileMemory, "compile-memory", "", "`SIZE` of memory for compiling code (default 1g)")
	f.StringVar(&o.compileTimeout, "compile-timeout", "", "wall `TIME` for compiling code; 0 for none (default 30s)")
	f.StringArrayVar(&o.ulimits, "ulimit", nil, "bound each process's stack: `stack=SIZE[:HARD]` (default 8m, which it can raise)")

	f.StringArrayVar(&o.tools, "tool", nil, "also show `PROGRAM`, as your shell finds it, and put it on PATH")
	f.StringVar(&o.preset, "preset", "",
		"set up for a `build`: your toolchains, 4g of memory, 1024 pids, all CPUs, 2g of /tmp and a 10m timeout")
	f.StringArrayVarP(&o.volumes, "volume", "v", nil, "show a host path: `HOST:JAIL[:ro|rw|cow]`, read-only by default")
	f.StringArrayVar(&o.tmpfs, "tmpfs", nil, "add or resize a directory in memory: `PATH[:size=N,noexec]` (/tmp has 64m)")
	f.StringVar(&o.output, "output", "", "copy what is left in /tmp/out to `DIR`")
	f.StringArrayVarP(&o.env, "env", "e", nil, "set `NAME=VALUE`; NAME alone passes yours on")
	f.StringArrayVar(&o.envFiles, "env-file", nil, "set the variables in `FILE`")
	f.StringVarP(&o.workdir, "workdir", "w", "", "start in `DIR` (default /tmp)")
	f.StringVarP(&o.user, "user", "u", "", "the `UID[:GID]` seen inside (default 65534:65534)")
	f.StringVar(&o.python, "python", "", "the interpreter for Python code, by name or `PATH` (default python3)")

	f.StringArrayVar(&o.allowHosts, "allow-host", nil,
		"open `HOST[:PORT]` or *.DOMAIN through a proxy; ports 80 and 443 by default")
	f.StringArrayVar(&o.allowURLs, "allow-url", nil,
		"allow only such requests to a host: `'[GET,POST] https://HOST/PATH[*]'`")
	f.StringArrayVar(&o.secrets, "secret", nil,
		"let the jail use your variable in headers to hosts, and never see it: `NAME=HOST[,HOST]`")
	f.StringArrayVar(&o.addHosts, "add-host", nil, "pin `NAME:IP`, which may be a private address")
	f.StringArrayVarP(&o.ports, "publish", "p", nil,
		"let the host connect to a server in the jail: `[[IP:]HOST_PORT:]PORT` (default 127.0.0.1, a free port)")
	f.BoolVar(&o.allowECH, "allow-ech", false, "let TLS hide its server's name (ECH), as browsers' hellos may")
	f.StringVar(&o.upstreamProxy, "upstream-proxy", "", "chain to the proxy at `URL`")

	f.StringArrayVar(&o.allowSyscalls, "allow-syscall", nil, "also allow the system call `NAME`")
	f.StringVar(&o.seccomp, "seccomp", "", "use the Docker-format profile in `FILE`")
	f.BoolVar(&o.traceDenied, "trace-denied", false, "name each denied system call")

	f.StringVar(&o.audit, "audit", "", "log runs to `FILE`, or off (default $XDG_STATE_HOME/gojail/audit.jsonl)")
	f.StringVar(&o.policy, "policy", "", "ask OPA about each run and connection: `FILE.rego|URL`")
	f.StringArrayVar(&o.labels, "label", nil, "a `KEY=VALUE` for the audit log and the policy")
	f.StringVar(&o.name, "name", "", "the same as --label name=`NAME`")

	f.StringVar(&o.rootFS, "rootfs", "", "use the tree in `DIR` as the root, read-only")
	f.StringVar(&o.image, "image", "", "use the stored image `REF` as the root")
	f.StringVar(&o.isolation, "isolation", "", "`KIND` of isolation: namespaces (default), gvisor or microvm")
	f.StringVar(&o.kernel, "kernel", "", "boot a microVM from `FILE` (default the newest in /boot)")
	f.StringVar(&o.accel, "accel", "", "`HOW` a microVM runs: kvm (default) or tcg")
	f.StringVar(&o.cgroupParent, "cgroup-parent", "", "put the jail's cgroup under `CGROUP`")
	f.BoolVar(&o.requireCgroups, "require-cgroups", false, "refuse to run where a limit has no cgroup")
	f.StringVar(&o.config, "config", "", "read flags from the TOML `FILE`; those given here win")
	o.docker.declare(f)
	return o
}
