package cli

import (
	"encoding/json"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
	"github.com/gojail/gojail/test/cli/harness"
)

// The batch has two processors, so that it crowds only those, and a job can give one up.
func TestOnlyTheHostsLoadEarnsAPardon(t *testing.T) {
	testenv.Heavy(t)
	var allowed unix.CPUSet
	testenv.Check(t, unix.SchedGetaffinity(0, &allowed))
	var two []string
	for cpu := 0; len(two) < min(allowed.Count(), 2); cpu++ {
		if allowed.IsSet(cpu) {
			two = append(two, strconv.Itoa(cpu))
		}
	}
	if len(two) < 2 {
		t.Skip("needs two processors")
	}
	const spin = "\nwhile time.process_time() < 5: pass"
	type job struct {
		code, tests string
		verdict     jail.Verdict
	}
	jobs := []job{
		{"os.nice(1)" + spin, "", jail.VerdictTimeLimit},
		{"os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" + spin, "", jail.VerdictTimeLimit},
		{"os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))" + spin, "", jail.VerdictTimeLimit},
		{"time.sleep(30)", "", jail.VerdictTimeLimit},
		{spin, "pass", jail.VerdictInconclusive},
	}
	for range 8 {
		jobs = append(jobs, job{spin, "", jail.VerdictInconclusive})
	}
	batch := exec.CommandContext(t.Context(), testenv.Program(t, "taskset"), "-c", two[0]+","+two[1],
		harness.Binary, "batch", "--timeout", "3s", "-j", strconv.Itoa(len(jobs)))
	requests, _ := batch.StdinPipe()
	results, _ := batch.StdoutPipe()
	testenv.Check(t, batch.Start())
	for id, j := range jobs {
		request := harness.Request{"id": id, "code": "import os, time\n" + j.code, "cases": []harness.Request{{"expected": ""}}}
		if j.tests != "" {
			request["tests"], request["cases"] = j.tests, nil
		}
		testenv.Check(t, json.NewEncoder(requests).Encode(request))
	}
	requests.Close()
	for decoder, left := json.NewDecoder(results), len(jobs); left > 0; left-- {
		var got struct {
			ID int
			jail.Result
		}
		testenv.Check(t, decoder.Decode(&got))
		isStarved := jobs[got.ID].verdict == jail.VerdictInconclusive
		if got.Verdict != jobs[got.ID].verdict || got.Starved != isStarved || isStarved && got.Usage.CPUWaitMS < got.Usage.CPUMS {
			t.Errorf("%+v: got %s with %+v", jobs[got.ID], got.Verdict, got.Usage)
		}
	}
	harness.WantExit(t, batch, 0)
}
