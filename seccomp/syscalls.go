package seccomp

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/text/suggest"
)

//go:generate go run ./internal/gentable

type arch int

const (
	amd64 arch = iota
	arm64
)

// x32Bit marks a call of the x32 ABI, which shares amd64's audit value.
const x32Bit = 0x40000000

// native is the running architecture. On one that we do not support New fails,
// and the architecture check of any other program kills the process.
func native() arch {
	if runtime.GOARCH == "arm64" {
		return arm64
	}
	return amd64
}

func (a arch) String() string { return [...]string{"amd64", "arm64"}[a] }

func (a arch) audit() uint32 {
	return [...]uint32{unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_AARCH64}[a]
}

// number reports false for a call that this architecture lacks.
func (a arch) number(name string) (uint32, bool) {
	entry := lookup(name)
	if entry == nil || entry.numbers[a] == absent {
		return 0, false
	}
	return uint32(entry.numbers[a]), true
}

// names lists this architecture's calls alphabetically.
func (a arch) names() []string {
	names := make([]string, 0, len(syscallTable))
	for _, entry := range &syscallTable {
		if entry.numbers[a] != absent {
			names = append(names, entry.name)
		}
	}
	return names
}

// syscallEntry is a row of syscallTable, which is sorted and has the names of every Linux architecture.
type syscallEntry struct {
	name    string
	numbers [2]int16 // by arch
}

const absent = -1

func lookup(name string) *syscallEntry {
	i, found := slices.BinarySearchFunc(syscallTable[:], name, func(entry syscallEntry, name string) int {
		return strings.Compare(entry.name, name)
	})
	if !found {
		return nil
	}
	return &syscallTable[i]
}

func checkName(a arch, name string) error {
	if lookup(name) != nil {
		return nil
	}
	if len(name) <= longestQuote {
		if closest := suggest.Closest(name, a.names()); closest != "" {
			return fmt.Errorf("unknown system call %q: did you mean %q?", name, closest)
		}
	}
	return fmt.Errorf("unknown system call %s: see syscalls(2) for the names", quote(name))
}

const longestQuote = 64

// quote makes a user's text safe and short enough for an error message.
func quote(text string) string {
	if len(text) > longestQuote {
		text = text[:longestQuote] + "..."
	}
	return strconv.Quote(text)
}

// Name returns the name of a system call of the running architecture, or "syscall_N" if it has none.
func Name(nr int) string {
	for _, entry := range &syscallTable {
		if nr != absent && int(entry.numbers[native()]) == nr {
			return entry.name
		}
	}
	return "syscall_" + strconv.Itoa(nr)
}
