package soak

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

func TestMixedJobsOverHTTP(t *testing.T) {
	soak(t)
	const clients = 64
	server, url, _ := harness.StartServer(t, "--jobs", "4", "--cpus", "2")
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	memory := make([]int, max(*jobs, 500))
	var next atomic.Int64
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			for id := int(next.Add(1) - 1); id < len(memory) && !t.Failed(); id = int(next.Add(1) - 1) {
				j := jobNumber(id)
				if answer, err := post(client, url+"/v1/jobs", j.request()); err != nil || !j.isRight(answer) {
					t.Errorf("job %d (%s, %s): %v, %.300v", id, j.name, j.route, err, answer)
				}
				memory[id] = statusOf(t, server, "RssAnon")
			}
		})
	}
	all.Wait()
	wantFlat(t, memory)
	testenv.Check(t, server.Process.Signal(syscall.SIGTERM))
	harness.WantExit(t, server, 0)
}

// wantFlat takes a server's memory after each job.
func wantFlat(t *testing.T, memory []int) {
	tenth := len(memory) / 10
	median := func(from int) int { return slices.Sorted(slices.Values(memory[from : from+tenth]))[tenth/2] }
	early, late := median(min(max(tenth, 300), len(memory)-tenth)), median(len(memory)-tenth) // once every client has its buffers
	if t.Logf("%d jobs; memory %d KiB early, and %d KiB in the last %d", len(memory), early, late, tenth); late > early+2*collectorsSlack {
		t.Error("the server's memory grew")
	}
}

func post(client *http.Client, url string, request harness.Request) (answer harness.Answer, _ error) {
	body, _ := json.Marshal(request)
	reply, err := client.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	err = json.NewDecoder(reply.Body).Decode(&answer)
	return answer, err
}
