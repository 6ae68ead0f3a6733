package mcp

import (
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func TestRunCodeJudges(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gcc")
	c := connect(t)
	cases := []object{{"stdin": "1", "expected": "1"}, {"stdin": "2", "expected": "3"}}
	r := c.want(true, "run_code", object{"code": "print(input())", "cases": cases},
		"verdict: wrong_answer, 1 of 2 cases passed", `case 2: wrong_answer: token 1 is "2"`)
	if r.Verdict != "wrong_answer" || *r.Passed != 1 || len(r.FailedCases) != 1 {
		t.Errorf("got %+v", r.report)
	}
	c.want(false, "run_code", object{"code": "print(input())", "cases": cases, "checker": object{"code": "pass"}}, "2 of 2")
	c.want(false, "run_code", object{"code": "```py\nx = 1\n```\n```py\nx = 2\n```", "block": "first", "tests": "assert x == 1"}, "verdict: accepted")
	c.want(true, "run_code", object{"code": "```c\nint main( {\n```"}, "status: compile_error", "main.c:1:")
	c.want(true, "run_code", object{"code": "1", "cases": []object{}}, "at least one")
}
