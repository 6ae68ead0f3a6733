// Package soak runs the built gojail for long, and kills it often. The full size is
//
//	go test ./test/soak -v -timeout 0 -jobs 100000 -kills 1000 -huge
package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

var (
	jobs  = flag.Int("jobs", 500, "how many mixed jobs to run")
	kills = flag.Int("kills", 60, "how many times to kill gojail")
	huge  = flag.Bool("huge", false, "also send requests of hundreds of megabytes")
	seed  = flag.Uint64("seed", 1, "chooses the jobs and the instants")
)

func TestMain(m *testing.M) { harness.Main(m) }

// soak checks, when the test ends, that it has left nothing on the host.
func soak(t *testing.T) {
	testenv.Heavy(t)
	testenv.Program(t, "python3")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	mounts := testenv.Content(t, "/proc/self/mountinfo")
	t.Cleanup(func() {
		harness.AwaitNoProcesses(t)
		if litter, _ := os.ReadDir(temporary); len(litter) > 0 {
			t.Errorf("files were left: %v", litter)
		}
		if now := testenv.Content(t, "/proc/self/mountinfo"); now != mounts {
			t.Errorf("the mounts were\n%s\nand are\n%s", mounts, now)
		}
	})
}

const collectorsSlack = 4 << 10 // Go's smallest heap goal, in KiB

// holdings are what a batch keeps between jobs.
type holdings struct{ processes, descriptors, cgroups int }

func holdingsOf(batch *harness.Batch) holdings {
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", batch.Process.Pid))
	return holdings{len(harness.Descendants(batch.Process.Pid)), len(descriptors), len(harness.Cgroups())}
}

// settledHoldings waits until the jails that were used have been replaced.
func settledHoldings(t *testing.T, batch *harness.Batch) (now holdings) {
	same := 0
	testenv.Eventually(t, "the batch to be idle", func() bool {
		time.Sleep(50 * time.Millisecond)
		before := now
		if now, same = holdingsOf(batch), same+1; now != before {
			same = 0
		}
		return same == 10
	})
	return now
}

func statusOf(t *testing.T, gojail *exec.Cmd, key string) (kibibytes int) {
	_, field, _ := strings.Cut(testenv.Content(t, fmt.Sprintf("/proc/%d/status", gojail.Process.Pid)), key+":")
	_, err := fmt.Sscan(field, &kibibytes)
	testenv.Check(t, err)
	return kibibytes
}

// runJobs checks the jobs from one id up to another, and returns the supervisor's median memory.
func runJobs(t *testing.T, batch *harness.Batch, from, to int) (kibibytes int) {
	go func() {
		for id := from; id < to; id++ {
			_ = batch.Send(jobNumber(id).request()) // a failure shows as a missing answer
		}
	}()
	answered, wrong := make([]bool, to), 0
	var memory []int
	for i := range to - from {
		answer := batch.Next(t)
		if j := jobNumber(answer.ID); !j.isRight(answer) || answered[j.id] {
			t.Errorf("job %d (%s, %s): %.300v", j.id, j.name, j.route, answer)
			if wrong++; wrong == 20 {
				t.FailNow()
			}
		}
		if answered[answer.ID] = true; i%10 == 0 {
			memory = append(memory, statusOf(t, batch.Cmd, "RssAnon"))
		}
	}
	slices.Sort(memory)
	return memory[len(memory)/2]
}

func TestMixedJobs(t *testing.T) {
	soak(t)
	batch, begun := harness.StartBatch(t, "--jobs", "4", "--cpus", "2"), time.Now()
	tenth := max(*jobs/10, 100)
	total := max(*jobs, 2*tenth)

	memoryBefore := runJobs(t, batch, 0, tenth)
	before := settledHoldings(t, batch)
	for from := tenth; from < total-tenth; from += tenth {
		to := min(from+tenth, total-tenth)
		t.Logf("%d jobs: %d KiB", to, runJobs(t, batch, from, to))
	}
	memoryAfter := runJobs(t, batch, total-tenth, total)
	t.Logf("%d jobs in %v; memory %d KiB in the first %d and %d KiB in the last; holding %+v",
		total, time.Since(begun).Round(time.Second), memoryBefore, tenth, memoryAfter, before)

	if memoryAfter > memoryBefore+collectorsSlack {
		t.Error("the supervisor's memory grew")
	}
	testenv.Eventually(t, fmt.Sprintf("the batch to hold no more than %+v, not %+v", before, holdingsOf(batch)), func() bool {
		now := holdingsOf(batch)
		return now.processes <= before.processes && now.descriptors <= before.descriptors && now.cgroups <= before.cgroups
	})
	batch.Requests.Close()
	harness.WantExit(t, batch.Cmd, 0)
	if cgroups, processes := harness.Cgroups(), harness.Descendants(os.Getpid()); len(cgroups)+len(processes) > 0 {
		t.Errorf("the cgroups %v and processes %v outlived the batch", cgroups, processes)
	}
}

func TestKillsAtRandomInstants(t *testing.T) {
	soak(t)
	// With no deadline, only gojail's death can end these before the test gives up.
	linger := fmt.Sprint(3 * testenv.Patience().Seconds())
	tree := "trap '' HUP TERM; sleep " + linger + " & setsid sleep " + linger + " & wait"
	code := fmt.Sprintf("import os; os.system(%q)", tree)
	requests := fmt.Sprintf(`{"command": ["sh", "-c", %q]}`+"\n"+`{"code": %q}`+"\n"+`{"code": %[2]q, "session": "s"}`+"\n", tree, code)
	random := rand.New(rand.NewPCG(*seed, 0))
	for i := range *kills {
		cmd, span := harness.Command(t, "--timeout", "0", "--", "sh", "-c", tree), 2*time.Millisecond<<random.IntN(4)
		if i%3 == 0 {
			cmd, span = harness.Command(t, "batch", "--timeout", "0", "--jobs", "3"), 10*time.Millisecond<<random.IntN(6)
			cmd.Stdin = strings.NewReader(requests)
		}
		testenv.Check(t, cmd.Start())
		time.Sleep(time.Duration(random.Int64N(int64(span))))
		testenv.Check(t, cmd.Process.Kill())
		harness.WantExit(t, cmd, -1)
		harness.AwaitNoProcesses(t)
	}
	awaitSweep(t)
	if listing, err := harness.Command(t, "audit", "-n", "1").Output(); err != nil || !strings.Contains(string(listing), "exited") {
		t.Errorf("the audit log did not get the last run: %s, %v", listing, err)
	}
}

func awaitSweep(t *testing.T) {
	testenv.Eventually(t, "the next run to remove the cgroups", func() bool {
		testenv.Check(t, harness.Command(t, "--", "true").Run())
		return len(harness.AbandonedCgroups()) == 0
	})
}
