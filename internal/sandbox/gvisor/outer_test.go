package gvisor

import (
	"bytes"
	"debug/elf"
	"io"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/testenv"
)

func TestOuterLimitsStayInRange(t *testing.T) {
	limits := outerLimits(sandbox.Limits{Memory: math.MaxInt64, Pids: 1 << 20, CPUs: 2, Timeout: 1, CPUTime: 1})
	if want := (sandbox.Limits{Memory: math.MaxInt64, Pids: 1<<22 - 1, CPUs: 2}); limits != want {
		t.Errorf("got %+v, want %+v", limits, want)
	}
}

func FuzzNamesLoader(f *testing.F) {
	for _, name := range []string{"/proc/self/exe", "/bin/sh"} {
		file, err := os.Open(name)
		testenv.Check(f, err)
		head := make([]byte, 2048)
		_, err = io.ReadFull(file, head)
		testenv.Check(f, err)
		parsed, err := elf.NewFile(file)
		testenv.Check(f, err)
		want := slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
		if got, err := namesLoader(file); got != want || err != nil {
			f.Errorf("%s: got %v, %v; debug/elf says %v", name, got, err, want)
		}
		file.Close()
		f.Add(head)
		f.Add(head[:66])
	}
	f.Add([]byte("#!/bin/sh\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		dynamic, err := namesLoader(bytes.NewReader(content))
		if err == nil && !bytes.HasPrefix(content, []byte(elf.ELFMAG)) || err != nil && dynamic {
			t.Errorf("got %v, %v", dynamic, err)
		}
	})
}
