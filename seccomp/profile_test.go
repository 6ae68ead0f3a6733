package seccomp

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"golang.org/x/sys/unix"
)

const allowAll = `{"defaultAction": "SCMP_ACT_ALLOW"}`

func fixture(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/profile.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func encode(t testing.TB, defaultAction Action, rules []profileRule) []byte {
	data, err := json.Marshal(profile{DefaultAction: defaultAction, Syscalls: rules})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestProfile(t *testing.T) {
	const errno, byDefault = unix.SECCOMP_RET_ERRNO, unix.SECCOMP_RET_ERRNO | 13
	expectations := slices.Concat(
		each("read getpid statx", args{}, allowed),
		each("bpf getppid getuid getgid gettid close", args{}, byDefault),
		each("rseq clone3", args{}, enosys),
		[]expectation{
			{"mount", args{}, killed},
			{"chroot", args{}, eperm},
			{"reboot", args{}, errno | uint32(unix.EROFS)},
			{"acct", args{}, errno | 22},
			{"prlimit64", args{1}, eperm},
			{"dup", args{1}, allowed},
			{"dup", args{2}, allowed},
			{"dup", args{junk | 2}, byDefault},
			{"lseek", args{3, 1 << 32}, allowed},
			{"lseek", args{3, 1<<32 + 1}, byDefault},
			{"lseek", args{0, 0}, byDefault},
			{"lseek", args{0x107, 0}, errno | 29},
		})
	expect(t, Options{Profile: fixture(t)}, expectations)
	windows := append([]byte("\uFEFF"), bytes.ReplaceAll(fixture(t), []byte("\n"), []byte("\r\n"))...)
	expect(t, Options{Profile: windows}, expectations)
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode(bytes.Runes(windows)))
	expect(t, Options{Profile: wide}, expectations)
	expect(t, Options{Profile: fixture(t), Allow: []string{"mount"}}, each("mount", args{}, allowed))
	if got := mustBuild(t, amd64, Options{Profile: fixture(t)}).Flags(); got != unix.SECCOMP_FILTER_FLAG_LOG {
		t.Errorf("flags are %#x", got)
	}
}

// manyValues denies n values of getpriority's first argument, each with its own errno.
func manyValues(t testing.TB, n uint) []byte {
	var rules []profileRule
	for i := range n {
		rules = append(rules, profileRule{Name: "getpriority", Action: ActErrno, ErrnoRet: new(200 + i%2),
			Args: []Condition{{Op: OpEqual, Value: uint64(1000 + i)}}})
	}
	return encode(t, ActAllow, rules)
}

func TestBadProfilesAreRefusedByName(t *testing.T) {
	rule := func(fields string) string {
		return `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"action": "SCMP_ACT_ERRNO", ` + fields + `}]}`
	}
	top := func(fields string) string { return `{"defaultAction": "SCMP_ACT_ALLOW", ` + fields + `}` }
	var tangle []profileRule
	for i := range uint(6) {
		tangle = append(tangle, profileRule{Name: "read", Action: ActErrno, Args: []Condition{masked(i, math.MaxUint64, 1)}})
	}
	tangle = append(tangle, profileRule{Name: "read", Action: ActLog, Args: []Condition{{Op: OpNotEqual}}})
	repeated := slices.Repeat([]profileRule{{Names: amd64.names(), Action: ActErrno, Args: []Condition{{Op: OpEqual}}}}, 30)

	for _, test := range [][2]string{
		{"", "empty"},
		{"{}", "defaultAction: the action is missing"},
		{"[]", "JSON object"},
		{"{\n,}", "line 2"},
		{"{\x00}\x00", "UTF-16"},
		{allowAll + allowAll, "text follows"},
		{allowAll + strings.Repeat(" ", MaxProfileSize), "1 MiB"},
		{`{"defaultAction": "SCMP_ACT_NOTIFY"}`, "SCMP_ACT_NOTIFY is not supported"},
		{`{"defaultAction": "\u001b[2J"}`, `unknown action "\x1b[2J"`},
		{top(`"syscall": []`), `unknown key "syscall"`},
		{top(`"syscalls": [], "Syscalls": []`), "appears twice"},
		{top(`"listenerPath": "x"`), "listenerPath"},
		{top(`"flags": ["SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"]`), "WAIT_KILLABLE_RECV"},
		{top(`"architectures": ["amd64"]`), `architecture "amd64"`},
		{top(`"architectures": ["SCMP_ARCH_X86"], "archMap": [{}]`), "keep one"},
		{rule(`"names": []`), "either name or names"},
		{rule(`"names": "read"`), "names cannot be a JSON string"},
		{rule(`"name": "ptrase"`), `syscalls[0]: unknown system call "ptrase"`},
		{rule(`"name": "read", "errnoRet": 4096`), "4095"},
		{rule(`"name": "read", "errno": "EWHAT"`), "EWHAT"},
		{rule(`"name": "read", "args": [{"index": 6, "op": "SCMP_CMP_EQ"}]`), "index 6"},
		{rule(`"name": "read", "args": [{"op": "EQ"}]`), `op "EQ"`},
		{rule(`"name": "read", "args": [{"op": "SCMP_CMP_EQ", "valueTwo": 1}]`), "valueTwo"},
		{rule(`"name": "read", "includes": {"arches": ["x86_64"]}`), "x86_64"},
		{rule(`"name": "read", "excludes": {"minKernel": "5.x"}`), "minKernel"},
		{string(manyValues(t, 1500)), "at most 4096"},
		{string(encode(t, ActAllow, tangle)), "overlap in too many ways"},
		{string(encode(t, ActAllow, repeated)), "8192"},
	} {
		if _, err := New(Options{Profile: append([]byte{}, test[0]...)}); err == nil || !strings.Contains(err.Error(), test[1]) {
			t.Errorf("%.80s: got %v, want %q", test[0], err, test[1])
		}
	}
}

func randomCondition(random *rand.Rand, index uint) Condition {
	value := pick(random, 0, 1, 7, 0x800, math.MaxUint32, 1<<32, 1<<32+5, math.MaxUint64, random.Uint64())
	op := pick(random, OpEqual, OpNotEqual, OpLess, OpLessEqual, OpGreater, OpGreaterEqual, OpMaskedEqual)
	if op == OpMaskedEqual {
		return masked(index, value, random.Uint64())
	}
	return Condition{Index: index, Op: op, Value: value}
}

// randomProfile gives about a third of the calls up to maxRules rules of up to maxArgs conditions.
func randomProfile(t testing.TB, seed uint64, names []string, maxRules, maxArgs int) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	action := func() Action {
		return pick(random, ActAllow, ActAllow, ActErrno, ActErrno, ActKillProcess, ActKillThread, ActTrap, ActLog, ActTrace)
	}
	var rules []profileRule
	for _, name := range names {
		for range pick(random, 0, 0, 1+random.IntN(maxRules)) {
			rule := profileRule{Name: name, Action: action()}
			for range random.IntN(maxArgs + 1) {
				rule.Args = append(rule.Args, randomCondition(random, random.UintN(6)))
			}
			rules = append(rules, rule)
		}
	}
	return encode(t, action(), rules)
}

func TestRandomProfiles(t *testing.T) {
	longJumps := false
	for seed := range uint64(10) {
		a := arch(seed % 2)
		filter := mustBuild(t, a, Options{Profile: randomProfile(t, seed, a.names(), 2, 2)})
		checkConsistent(t, filter)
		longJumps = longJumps || slices.ContainsFunc(filter.program, func(in unix.SockFilter) bool { return in.Code == unix.BPF_JMP|unix.BPF_JA })
	}
	if !longJumps {
		t.Error("no profile was big enough to need a long jump")
	}
}

func FuzzProfile(f *testing.F) {
	f.Add(fixture(f), true)
	f.Add([]byte(allowAll), false)
	f.Add(manyValues(f, 3), false)
	f.Fuzz(func(t *testing.T, data []byte, noSetID bool) {
		filter, err := New(Options{Profile: data, NoSetID: noSetID})
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("control characters in %q", err)
			}
			return
		}
		checkConsistent(t, filter)
		if noSetID && filter.Errno(unix.SYS_FCHMOD, args{0, unix.S_ISUID}) == 0 {
			t.Fatal("the profile allowed a setuid mode")
		}
	})
}
