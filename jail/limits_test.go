package jail_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// Each probe here is bounded, and so harmless if the limit that it tests is missing.

func TestLimitMemory(t *testing.T) {
	// The jail that first reads Python is charged for its pages. At its limit, Linux 6.1 may then evict and
	// read them again until the timeout, and never call that out of memory.
	coldRoute.probe(t, jail.Spec{}, "import mmap")
	for name, code := range map[string]string{
		"one process":    `hold(200)`,
		"a child":        `os.waitpid(spawn(lambda: hold(200)), 0); linger()`,
		"several in sum": `[spawn(lambda: hold(40)) for _ in range(5)]; linger()`,
		"files":          `file = open("big", "wb"); [file.write(bytes(2**20)) for _ in range(200)]; linger()`,
		"shared memory":  `import mmap; area = mmap.mmap(-1, 200 * 2**20); [area.write(bytes(2**20)) for _ in range(200)]; linger()`,
	} {
		t.Run(name, func(t *testing.T) {
			onEachRoute(t, func(t *testing.T, via route) {
				spec := jail.Spec{Limits: jail.Limits{Memory: 96 << 20}, Tmpfs: []jail.Tmpfs{{Path: "/tmp", Size: 256 << 20}}}
				result := via.open(t, spec)(code)
				wantEnd(t, result, jail.StatusOutOfMemory, 137)
				wantHint(t, result, "--memory 192m")
			})
		})
	}
}

func TestLimitMemoryLeavesRoom(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		// Forks share their pages, and address space is not memory.
		result := via.probe(t, jail.Spec{}, `
import mmap
reserved, held = mmap.mmap(-1, 2**30, mmap.MAP_PRIVATE), b"x" * (100 * 2**20)
for pid in [spawn(lambda: time.sleep(0.1)) for _ in range(4)]:
    os.waitpid(pid, 0)
`)
		if peak := result.Usage.PeakMemoryBytes; peak < 100<<20 || peak > 256<<20 {
			t.Errorf("the peak is %d MiB, for 100 MiB held", peak>>20)
		}
	})
}

func TestLimitPids(t *testing.T) {
	for name, start := range map[string]string{"processes": "spawn(linger)", "threads": "threading.Thread(target=linger, daemon=True).start()"} {
		t.Run(name, func(t *testing.T) {
			onEachRoute(t, func(t *testing.T, via route) {
				result := via.open(t, jail.Spec{Limits: jail.Limits{Pids: 8}})(`
count = 1
try:
    while count < 20:
        ` + start + `
        count += 1
finally:
    print(count)
`)
				if wantEnd(t, result, jail.StatusExited, 1); result.Stdout != "8\n" {
					t.Errorf("want the full count of 8, got %s", describe(result))
				}
				wantHint(t, result, "--pids-limit 16")
			})
		})
	}
}

func TestLimitCPUBandwidth(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		const cpus = 0.2
		result := via.probe(t, jail.Spec{Limits: jail.Limits{CPUs: cpus}}, `spin(0.15)`)
		if result.EnforcedBy.CPU == "none" {
			if !mentions(result.Warnings, "--cpus") {
				t.Errorf("no warning that the limit is not enforced: %s", describe(result))
			}
			return
		}
		// Load can only lengthen the run. The first period's quota is there at once.
		if least := (150 - 2*100*cpus) / cpus; result.Usage.WallMS < least || result.Usage.CPUMS < 120 {
			t.Errorf("150 ms of work at %v CPUs: %+v", cpus, result.Usage)
		}
	})
}

func TestLimitCPUTime(t *testing.T) {
	for name, code := range map[string]string{
		"one process":          `signal.signal(signal.SIGXCPU, signal.SIG_IGN); spin(100)`,
		"short-lived children": "while True: os.waitpid(spawn(lambda: spin(0.03)), 0)",
	} {
		t.Run(name, func(t *testing.T) {
			onEachRoute(t, func(t *testing.T, via route) {
				const limit = 300 * time.Millisecond
				result := via.open(t, jail.Spec{Limits: jail.Limits{CPUTime: limit}})(code)
				wantEnd(t, result, jail.StatusCPULimit, 137)
				wantHint(t, result, "--cpu-time 600ms")
				if result.Usage.CPUMS < float64(limit.Milliseconds()) {
					t.Errorf("killed after only %v ms", result.Usage.CPUMS)
				}
			})
		})
	}
}

func TestLimitTimeout(t *testing.T) {
	for name, code := range map[string]string{
		"deaf":    `signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); os.closerange(0, 3); spawn(linger); linger()`,
		"stopped": `os.kill(os.getpid(), signal.SIGSTOP); linger()`,
	} {
		t.Run(name, func(t *testing.T) {
			onEachRoute(t, func(t *testing.T, via route) {
				result := via.open(t, jail.Spec{Limits: jail.Limits{Timeout: 400 * time.Millisecond}})(code)
				wantEnd(t, result, jail.StatusTimeout, 124)
				wantHint(t, result, "--timeout 800ms")
				if wall := result.Usage.WallMS; wall < 399 || wall > float64(testenv.Patience().Milliseconds()) {
					t.Errorf("killed after %v ms", wall)
				}
			})
		})
	}
}

func TestLimitTimeoutThatPassesAtOnce(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		run, tries := via.open(t, jail.Spec{Limits: jail.Limits{Timeout: time.Nanosecond}}), 200
		if via == gvisorRoute || via == microvmRoute || testing.Short() {
			tries = 5
		}
		for range tries {
			wantEnd(t, run("linger()"), jail.StatusTimeout, 124)
		}
	})
}

func TestLimitTmpfs(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		result := via.open(t, jail.Spec{Tmpfs: []jail.Tmpfs{{Path: "/tmp", Size: 1 << 20}, {Path: "/scratch", Size: 2 << 20}}})(`
write("/scratch/fits", bytes(2**20))
refused((ENOSPC,), write, "/scratch/big", bytes(2 * 2**20))
refused((ENOSPC,), os.posix_fallocate, os.open("/dev/shm/big", os.O_CREAT | os.O_RDWR), 0, 65 * 2**20)
print("held")
write("/tmp/big", bytes(2 * 2**20))
`)
		if wantEnd(t, result, jail.StatusExited, 1); result.Stdout != "held\n" {
			t.Fatal(describe(result))
		}
		wantHint(t, result, "--tmpfs /tmp:size=2m")
	})
}

func TestLimitTmpfsFileCount(t *testing.T) {
	probeEachRoute(t, jail.Spec{Tmpfs: []jail.Tmpfs{{Path: "/few", Size: 64 << 10}}},
		`refused((ENOSPC,), lambda: [write(f"/few/{n}", b"") for n in range(1000)])`)
}

func TestLimitOutput(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		result := via.open(t, jail.Spec{Limits: jail.Limits{MaxOutput: 1000}})(`print("x" * 2**22); print("done", file=sys.stderr)`)
		wantOutput(t, result, strings.Repeat("x", 1000))
		if !result.StdoutTruncated || result.StderrTruncated || result.Stderr != "done\n" {
			t.Error(describe(result))
		}
		wantHint(t, result, "--max-output")
	})
}

// No exit code or output can pass for a limit's verdict.
func TestVerdictComesFromTheKernel(t *testing.T) {
	onEachRoute(t, func(t *testing.T, via route) {
		run := via.open(t, jail.Spec{})
		for _, exitCode := range []int{124, 125, 137} {
			wantEnd(t, run(fmt.Sprintf(`print("gojail: out of memory", file=sys.stderr); sys.exit(%d)`, exitCode)), jail.StatusExited, exitCode)
		}
		for _, signal := range []unix.Signal{unix.SIGKILL, unix.SIGSEGV} {
			result := run(fmt.Sprintf(`os.kill(os.getpid(), %d); linger()`, signal))
			if wantEnd(t, result, jail.StatusSignaled, 128+int(signal)); result.Signal != unix.SignalName(signal) {
				t.Error(describe(result))
			}
		}
	})
}
