package soak

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/test/cli/harness"
)

// A tool call sets no limit but the timeout, so these are the jobs that need none.
func TestMixedJobsOverMCP(t *testing.T) {
	soak(t)
	const callers = 8
	server := harness.Command(t, "mcp", "--jobs", "4", "--timeout", testenv.Patience().String())
	session, err := mcp.NewClient(&mcp.Implementation{Name: "soak"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	testenv.Check(t, err)
	memory := make([]int, max(*jobs/5, 500))
	var next atomic.Int64
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for id := int(next.Add(1) - 1); id < len(memory) && !t.Failed(); id = int(next.Add(1) - 1) {
				j := jobNumber(id)
				if j.limits != nil || j.hasCases || j.tests != "" {
					j.kind = &kinds[0]
				}
				call := mcp.CallToolParams{Name: "run_code", Arguments: harness.Request{"code": j.python, "stdin": fmt.Sprintln(id)}}
				if j.route != warm {
					call = mcp.CallToolParams{Name: "run_command", Arguments: harness.Request{"command": []string{"sh", "-c", j.shell}, "stdin": fmt.Sprintln(id)}}
				}
				if answer, err := callTool(t, session, &call); err != nil || !j.isRight(answer) {
					t.Errorf("job %d (%s, %s): %v, %.300v", id, j.name, call.Name, err, answer)
				}
				memory[id] = statusOf(t, server, "RssAnon")
			}
		})
	}
	all.Wait()
	wantFlat(t, memory)
	testenv.Check(t, session.Close())
}

func callTool(t *testing.T, session *mcp.ClientSession, call *mcp.CallToolParams) (answer harness.Answer, _ error) {
	result, err := session.CallTool(t.Context(), call)
	if err != nil {
		return answer, err
	}
	text, _ := json.Marshal(result.StructuredContent)
	err = json.Unmarshal(text, &answer)
	return answer, err
}
