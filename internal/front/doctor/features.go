package doctor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/oversight/audit"
	"github.com/gojail/gojail/jail"
)

func (e *examination) writableVolume() Check {
	return e.volume(jail.ReadWrite, func(_ jail.Result, written bool) Check {
		if !written {
			return found(Failed, "a write did not reach the host")
		}
		return found(OK, "a write reached %s", os.TempDir())
	})
}

func (e *examination) copyOnWriteVolume() Check {
	return e.volume(jail.CopyOnWrite, func(result jail.Result, written bool) Check {
		if written || len(result.Changes) != 1 {
			return found(Failed, "a write reached the host, or was not listed")
		}
		return found(OK, "a write was listed and discarded")
	})
}

// volume has a jail write a file in a temporary directory.
func (e *examination) volume(mode jail.Mode, judge func(result jail.Result, written bool) Check) Check {
	dir, err := os.MkdirTemp("", "gojail-doctor-")
	if err != nil {
		return found(Warning, "not tried: %v", err).with("set TMPDIR to a directory that can be written")
	}
	defer os.RemoveAll(dir)
	result := e.shell("echo written >/work/file", jail.Limits{}, jail.Volume{Host: dir, Jail: "/work", Mode: mode})
	if !succeeded(result) {
		return unexpected(Warning, result)
	}
	_, err = os.Stat(filepath.Join(dir, "file"))
	return judge(result, err == nil)
}

func (e *examination) warmPython() Check {
	if _, err := exec.LookPath("python3"); err != nil {
		return found(Absent, "python3 is not on PATH; eval, batch and mcp use it for Python code")
	}
	pool, err := jail.NewPool(e.ctx, e.base, jail.PoolOptions{Jobs: 1})
	if err != nil {
		return unexpected(Warning, jail.ResultOf(err))
	}
	defer pool.Close()
	result, _ := pool.Run(e.ctx, jail.Job{Code: "import sys; print('%d.%d' % sys.version_info[:2])"})
	if !succeeded(result) {
		return unexpected(Warning, result)
	}
	for _, warning := range result.Warnings { // a pool says so when it has to start a job cold
		if !slices.Contains(e.first.Warnings, warning) {
			return found(Warning, "%s", warning)
		}
	}
	return found(OK, "a pool ran a job in Python %.20s", strings.TrimSpace(result.Stdout))
}

func auditLog() Check {
	path, err := audit.DefaultPath()
	if err != nil {
		return found(Warning, "%v", err)
	}
	log, err := audit.Open(path)
	if err != nil {
		return found(Warning, "%v",
			err).with("set XDG_STATE_HOME to a directory that can be written, or pass --audit FILE or --audit off")
	}
	_ = log.Close()
	if disk := (unix.Statfs_t{}); unix.Statfs(path, &disk) == nil && disk.Blocks > 0 && disk.Bavail == 0 {
		return found(Warning, "%s is on a full disk", path).with("free some space, or pass --audit FILE or --audit off")
	}
	return found(OK, "%s", path)
}

func (e *examination) gvisor() Check {
	path, err := exec.LookPath("runsc")
	if err != nil {
		return found(Absent, "runsc is not on PATH; --isolation gvisor needs it")
	}
	spec := e.base
	spec.Command, spec.Isolation = []string{"/bin/sh", "-c", ":"}, "gvisor"
	if result := e.result(spec); !succeeded(result) {
		return unexpected(Warning, result)
	}
	return found(OK, "%s ran a jail", path)
}

func (e *examination) microVM() Check {
	spec := e.base
	spec.Command, spec.Isolation, spec.Kernel, spec.Accel = []string{"uname", "-r"}, "microvm", e.options.Kernel, e.options.Accel
	result, err := e.run(e.ctx, spec)
	switch {
	case fault.Is[*jail.SpecError](err) && spec.Kernel+spec.Accel == "":
		return found(Absent, "%v", err)
	case !succeeded(result):
		return unexpected(Warning, result)
	}
	booted := fmt.Sprintf("Linux %.60s booted in %.1f s", strings.TrimSpace(result.Stdout), result.Usage.SetupMS/1000)
	if len(result.Warnings) > 0 {
		return found(Warning, "%s; %s", booted, result.Warnings[0])
	}
	return found(OK, "%s", booted)
}

func opa() Check {
	path, err := exec.LookPath("opa")
	if err != nil {
		return found(Absent, "opa is not on PATH; --policy FILE.rego needs it")
	}
	return found(OK, "%s", path)
}
