package main

import (
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func TestMutationsStillApply(t *testing.T) {
	for _, m := range mutations() {
		if !strings.Contains(testenv.Content(t, "../..", m.file), m.old) {
			t.Errorf("%s: %s no longer has %q; update mutations.go", m.wall, m.file, m.old)
		}
	}
}

func TestOnlyAProbeThatRanNotices(t *testing.T) {
	all := results{
		"TestA/case/cold": {"fail", testenv.Reached}, "TestA/other/cold": {"pass", testenv.Reached},
		"TestA/case/warm": {"fail", "the job was not warm"}, "TestA/case/shipped": {"pass", testenv.Reached},
		"TestAB/shipped": {"fail", testenv.Reached},
	}
	for route, want := range map[string]bool{cold: true, warm: false, shipped: false, "absent": false} {
		if err := all.noticedOn("TestA", route); (err == nil) != want {
			t.Errorf("%s: want noticed to be %v, got %v", route, want, err)
		}
	}
}

func TestAWordMustNameAWall(t *testing.T) {
	if chosen, err := choose(mutations(), []string{"seccomp", "no such wall"}); err == nil {
		t.Errorf("it chose %v", chosen)
	}
}
