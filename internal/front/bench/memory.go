package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/internal/sysfile"
)

func (s *session) measureMemory(ctx context.Context) error {
	field, err := s.contenders(ctx)
	if err != nil {
		return err
	}
	for i, c := range field {
		if c.name == Bare || c.ownRoot { // an image may have no cat
			continue
		}
		s.Progress("memory", float64(i)/float64(len(field)))
		memory, err := c.weigh(ctx)
		if err != nil {
			return fmt.Errorf("%s failed to run cat: %w", c.name, err)
		}
		s.report.Memory = append(s.report.Memory, memory)
	}
	return nil
}

// weigh runs cat, whose echo proves that the sandbox is complete, and which then waits.
func (c contender) weigh(ctx context.Context) (memory Memory, err error) {
	argv, err := c.wrap([]string{systemProgram("cat")})
	if err != nil {
		return memory, err
	}
	stdin, say, err := os.Pipe()
	if err != nil {
		return memory, err
	}
	hear, stdout, err := os.Pipe()
	defer closeAll(stdin, say, hear, stdout)
	if err != nil {
		return memory, err
	}
	var noEcho error
	_, err = process{argv: argv, stdin: stdin, stdout: stdout, started: func(pid int) {
		closeAll(stdin, stdout)
		defer say.Close()
		_, unsaid := say.WriteString("\n")
		_, unheard := io.ReadFull(hear, make([]byte, 1))
		noEcho = errors.Join(unsaid, unheard)
		if noEcho == nil {
			sleep(ctx, 20*time.Millisecond) // for helpers of the set-up to exit
			memory = weighTree(pid, "cat")
		}
	}}.run(ctx)
	memory.Name = c.name
	return memory, cmp.Or(err, noEcho)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be nil, or closed
	}
}

// weighTree adds up a process and its descendants, except those named program.
func weighTree(root int, program string) (memory Memory) {
	statuses, children := map[int]string{}, map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			statuses[pid] = readProc(pid, "status")
			parent := int(sysfile.Number(statuses[pid], "PPid:"))
			children[parent] = append(children[parent], pid)
		}
	}
	for tree := []int{root}; len(tree) > 0; tree = append(tree[1:], children[tree[0]]...) {
		status := statuses[tree[0]]
		peak := sysfile.Number(status, "VmHWM:") // a zombie has none
		if peak == 0 || strings.HasPrefix(status, "Name:\t"+program+"\n") {
			continue
		}
		pages := readProc(tree[0], "smaps_rollup")
		memory.Processes++
		memory.PeakBytes += max(peak, sysfile.Number(pages, "Rss:")) << 10 // the counters behind VmHWM lag
		// The map of a process that is not dumpable may be hidden; the resident set is a bound.
		memory.ProportionalBytes += cmp.Or(sysfile.Number(pages, "Pss:"), sysfile.Number(status, "VmRSS:")) << 10
	}
	return memory
}

// readProc returns nothing for a process that has gone.
func readProc(pid int, name string) string {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(content)
}
