package soak

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"

	"github.com/gojail/gojail/test/cli/harness"
)

// A kind of job, written for Python and for the shell. Each ends by itself, and takes little,
// even if the limit that should stop it is missing.
type kind struct {
	name          string
	weight        int
	python, shell string
	limits        map[string]any
	status        string
	exitCode      int
	stdout        string // $ID stands for the job's, which is also its stdin
	truncated     bool
	tests         string // for Python
	hasCases      bool
}

const (
	pythonSpin = "import time\nwhile time.process_time() < 20: pass"
	shellSpin  = "ulimit -t 20; while :; do :; done"
)

var kinds = []kind{
	{name: "good", weight: 58, python: "print(input())", shell: "read id; echo $id", status: "exited", stdout: "$ID\n"},
	{name: "with cases", weight: 6, hasCases: true, python: "print(input())", shell: "read id; echo $id", status: "exited", stdout: "$ID\n"},
	{name: "with tests", weight: 6, tests: "print(f())", python: "f = input", shell: "read id; echo $id", status: "exited", stdout: "$ID\n"},
	{name: "failing", weight: 4, python: "exit(137)", shell: "exit 137", status: "exited", exitCode: 137},
	{name: "crashing", weight: 4, python: "import os; os.kill(os.getpid(), 9)", shell: "kill -9 $$", status: "signaled", exitCode: 137},
	{
		name: "out of memory", weight: 4, limits: map[string]any{"memory": "16m"}, status: "out_of_memory", exitCode: 137,
		python: "import time; x = b'x' * (32 << 20); time.sleep(20)", shell: "head -c 32M /dev/zero >f; sleep 20",
	},
	{name: "spinning past the deadline", weight: 3, python: pythonSpin, shell: shellSpin, limits: map[string]any{"timeout": "20ms"}, status: "timeout", exitCode: 124},
	{name: "spinning past its CPU time", weight: 3, python: pythonSpin, shell: shellSpin, limits: map[string]any{"cpu-time": "20ms"}, status: "cpu_limit", exitCode: 137},
	{
		name: "forking", weight: 6, limits: map[string]any{"pids-limit": 6}, status: "exited", exitCode: 9, stdout: ".....",
		python: "import os, time\ntry:\n for _ in range(20):\n  if not os.fork(): time.sleep(999); os._exit(0)\n  os.write(1, b'.')\nexcept OSError: exit(9)",
		shell:  "trap 'exit 9' EXIT; for i in 1 2 3 4 5 6 7 8 9; do sleep 999 & printf .; done",
	},
	{
		name: "flooding", weight: 6, limits: map[string]any{"max-output": 1024}, status: "exited", stdout: strings.Repeat("y\n", 512), truncated: true,
		python: "import sys; print('y\\n' * 2**20); print('y' * 2**20, file=sys.stderr)", shell: "yes | head -c 2M",
	},
}

// A route is one of the ways in which a batch with --cpus 2 comes by a job's jail.
type route string

const (
	warm       route = "warm"
	prepared   route = "prepared"
	coldPython route = "cold Python"
	coldJail   route = "cold jail"
)

var routes = []route{warm, warm, warm, warm, prepared, prepared, prepared, coldPython, coldJail, coldJail}

type job struct {
	*kind
	route
	id int
}

// jobNumber gives the same job for the same seed and id, so that none has to be remembered.
func jobNumber(id int) job {
	random := rand.New(rand.NewPCG(*seed, uint64(id)))
	i := 0
	for draw := random.IntN(100); draw >= kinds[i].weight; i++ {
		draw -= kinds[i].weight
	}
	return job{&kinds[i], routes[random.IntN(len(routes))], id}
}

func (j job) request() harness.Request {
	limits := map[string]any{}
	maps.Copy(limits, j.limits)
	request := harness.Request{"id": j.id, "stdin": fmt.Sprintln(j.id), "limits": limits}
	switch j.route {
	case coldPython:
		request["env"] = []string{"PYTHONDONTWRITEBYTECODE=1"} // only a new interpreter reads it
		fallthrough
	case warm:
		request["code"] = j.python
	case coldJail:
		limits["cpus"] = 1 // the prepared ones show two processors
		fallthrough
	case prepared:
		request["command"] = []string{"sh", "-c", j.shell}
	}
	if j.tests != "" && request["code"] != nil {
		request["tests"] = j.tests
	} else if j.hasCases {
		request["cases"] = []harness.Request{{"stdin": "0\n", "expected": 0}, {"stdin": request["stdin"], "expected": j.id}}
		delete(request, "stdin")
	}
	return request
}

func (j job) isRight(answer harness.Answer) bool {
	return answer.Status == j.status && answer.ExitCode == j.exitCode && answer.StdoutTruncated == j.truncated &&
		answer.Stdout == strings.ReplaceAll(j.stdout, "$ID", fmt.Sprint(j.id))
}
