package seccomp

import (
	"fmt"
	"math"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Action is what happens to a call, spelled as in an OCI config.
type Action string

// The actions. The built-in rules use only the first two; a profile may use any.
const (
	ActAllow       Action = "SCMP_ACT_ALLOW"
	ActErrno       Action = "SCMP_ACT_ERRNO"
	ActKillProcess Action = "SCMP_ACT_KILL_PROCESS"
	ActKillThread  Action = "SCMP_ACT_KILL_THREAD"
	ActTrap        Action = "SCMP_ACT_TRAP"
	ActTrace       Action = "SCMP_ACT_TRACE"
	ActLog         Action = "SCMP_ACT_LOG"
)

// Operator is a comparison of unsigned 64-bit numbers, spelled as in an OCI config.
type Operator string

// The operators.
const (
	OpEqual        Operator = "SCMP_CMP_EQ"
	OpNotEqual     Operator = "SCMP_CMP_NE"
	OpLess         Operator = "SCMP_CMP_LT"
	OpLessEqual    Operator = "SCMP_CMP_LE"
	OpGreater      Operator = "SCMP_CMP_GT"
	OpGreaterEqual Operator = "SCMP_CMP_GE"
	OpMaskedEqual  Operator = "SCMP_CMP_MASKED_EQ" // argument & Value == ValueTwo
)

// Condition compares one argument of a call, numbered from 0, with Value.
type Condition struct {
	Index    uint     `json:"index"`
	Op       Operator `json:"op"`
	Value    uint64   `json:"value"`
	ValueTwo uint64   `json:"valueTwo,omitempty"`
}

// Rule applies Action to the named calls when all of Args hold.
type Rule struct {
	Names  []string      `json:"names,omitempty"`
	Action Action        `json:"action"`
	Errno  syscall.Errno `json:"errnoRet,omitempty"` // for ActErrno and ActTrace
	Args   []Condition   `json:"args,omitempty"`
	Reason string        `json:"reason"`
}

// String gives the rule on one line: "allow socketpair if arg0&0xffffffff == 0x1 (the reason)".
func (r Rule) String() string {
	text := strings.ToLower(strings.TrimPrefix(string(r.Action), "SCMP_ACT_"))
	if r.Action == ActErrno {
		text = unix.ErrnoName(r.Errno)
		if text == "" {
			text = fmt.Sprintf("errno %d", r.Errno)
		}
	}
	words := append([]string{text}, r.Names...)
	joiner := "if"
	for _, c := range r.Args {
		words = append(words, joiner, c.String())
		joiner = "and"
	}
	return strings.Join(words, " ") + " (" + r.Reason + ")"
}

func (c Condition) String() string {
	if c.Op == OpMaskedEqual {
		return fmt.Sprintf("arg%d&%#x == %#x", c.Index, c.Value, c.ValueTwo)
	}
	return fmt.Sprintf("arg%d %s %#x", c.Index, c.Op.symbol(), c.Value)
}

// symbol is empty for an unknown operator.
func (op Operator) symbol() string {
	switch op {
	case OpEqual, OpMaskedEqual:
		return "=="
	case OpNotEqual:
		return "!="
	case OpLess:
		return "<"
	case OpLessEqual:
		return "<="
	case OpGreater:
		return ">"
	case OpGreaterEqual:
		return ">="
	}
	return ""
}

// opposite returns the operator that holds whenever op does not. OpMaskedEqual has none.
func (op Operator) opposite() Operator {
	for _, pair := range [...][2]Operator{{OpEqual, OpNotEqual}, {OpLess, OpGreaterEqual}, {OpGreater, OpLessEqual}} {
		switch op {
		case pair[0]:
			return pair[1]
		case pair[1]:
			return pair[0]
		}
	}
	return ""
}

func (c Condition) holds(arg uint64) bool {
	switch c.Op {
	case OpMaskedEqual:
		return arg&c.Value == c.ValueTwo
	case OpEqual:
		return arg == c.Value
	case OpGreater:
		return arg > c.Value
	case OpGreaterEqual:
		return arg >= c.Value
	default:
		c.Op = c.Op.opposite()
		return !c.holds(arg)
	}
}

func (r *Rule) matches(args [6]uint64) bool {
	for _, c := range r.Args {
		if !c.holds(args[c.Index]) {
			return false
		}
	}
	return true
}

// verdict is the value that a BPF program returns for the rule.
func (r *Rule) verdict() uint32 {
	switch r.Action {
	case ActAllow:
		return unix.SECCOMP_RET_ALLOW
	case ActErrno:
		return unix.SECCOMP_RET_ERRNO | uint32(r.Errno)
	case ActKillThread:
		return unix.SECCOMP_RET_KILL_THREAD
	case ActTrap:
		return unix.SECCOMP_RET_TRAP
	case ActTrace:
		return unix.SECCOMP_RET_TRACE | uint32(r.Errno)
	case ActLog:
		return unix.SECCOMP_RET_LOG
	default:
		return unix.SECCOMP_RET_KILL_PROCESS
	}
}

func allow(reason, names string, args ...Condition) Rule {
	return Rule{Names: strings.Fields(names), Action: ActAllow, Args: args, Reason: reason}
}

func deny(errno syscall.Errno, reason, names string, args ...Condition) Rule {
	return Rule{Names: strings.Fields(names), Action: ActErrno, Errno: errno, Args: args, Reason: reason}
}

func masked(index uint, mask, value uint64) Condition {
	return Condition{Index: index, Op: OpMaskedEqual, Value: mask, ValueTwo: value}
}

// intIs compares an argument that the kernel truncates to 32 bits: junk in the upper half must not evade a rule.
func intIs(index uint, value uint64) Condition { return masked(index, math.MaxUint32, value) }

func hasBit(index uint, bit uint64) Condition { return masked(index, bit, bit) }
