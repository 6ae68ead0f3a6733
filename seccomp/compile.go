package seccomp

import (
	"math"

	"golang.org/x/sys/unix"
)

// Offsets in struct seccomp_data. Both architectures are little-endian.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

// word is a value that a program can test: 32 bits of seccomp_data, masked.
type word struct{ offset, mask uint32 }

func whole(offset uint32) word { return word{offset, math.MaxUint32} }

// node is a step of the decision graph. It compares word with k, or, if it has no branches, returns k.
type node struct {
	word    word
	jump    uint16 // BPF_JEQ, BPF_JGT, BPF_JGE or BPF_JSET
	k       uint32
	yes, no *node
}

// graph shares equal nodes, so that equal decisions are the same pointer and are emitted once.
type graph map[node]*node

func (g graph) intern(n node) *node {
	shared := g[n]
	if shared == nil {
		shared = new(n)
		g[n] = shared
	}
	return shared
}

func (g graph) result(verdict uint32) *node { return g.intern(node{k: verdict}) }

func (g graph) test(w word, jump uint16, k uint32, yes, no *node) *node {
	if yes == no {
		return yes
	}
	return g.intern(node{w, jump, k, yes, no})
}

// compile reads only the architecture and the number on the way to a call that has no argument rule.
// The kernel then caches the answer, and never runs the program for that call.
func (p *policy) compile() ([]unix.SockFilter, error) {
	g := graph{}
	var spans []span
	add := func(nr uint32) {
		chain := p.chain(nr)
		decision := g.firstMatch(chain, 0, nil, func(rule *Rule) *node { return g.result(p.verdict(nr, rule)) })
		if len(spans) == 0 || spans[len(spans)-1].decision != decision {
			spans = append(spans, span{nr, decision})
		}
	}
	for nr := range len(p.chains) + 1 {
		add(uint32(nr))
	}
	add(x32Bit)
	otherArch := g.result(unix.SECCOMP_RET_KILL_PROCESS)
	return assemble(g.test(whole(offsetArch), unix.BPF_JEQ, p.arch.audit(), g.search(g.absorbSingles(spans)), otherArch))
}

// span gives one decision to the numbers from first up to the next span.
type span struct {
	first    uint32
	decision *node
}

// absorbSingles joins two spans that agree and have one number between them: an equality test
// for that number replaces two boundaries.
func (g graph) absorbSingles(spans []span) []span {
	const longestRun = 4 // equality tests run in sequence
	var joined []span
	for i := 0; i < len(spans); i++ {
		current, common := spans[i], spans[i].decision
		for range longestRun {
			if i+2 >= len(spans) || spans[i+2].decision != common || spans[i+2].first != spans[i+1].first+1 {
				break
			}
			current.decision = g.test(whole(offsetNumber), unix.BPF_JEQ, spans[i+1].first, spans[i+1].decision, current.decision)
			i += 2
		}
		joined = append(joined, current)
	}
	return joined
}

func (g graph) search(spans []span) *node {
	if len(spans) == 1 {
		return spans[0].decision
	}
	middle := len(spans) / 2
	return g.test(whole(offsetNumber), unix.BPF_JGE, spans[middle].first, g.search(spans[middle:]),
		g.search(spans[:middle]))
}

// firstMatch tries rules in order, given that the first `known` conditions of each hold.
// Neighbours whose next condition is the same share its test.
func (g graph) firstMatch(rules []*Rule, known int, otherwise *node, result func(*Rule) *node) *node {
	for len(rules) > 0 {
		start := len(rules) - 1
		last := rules[start]
		if len(last.Args) == known {
			otherwise = result(last)
		} else {
			shared := last.Args[known]
			for start > 0 && len(rules[start-1].Args) > known && rules[start-1].Args[known] == shared {
				start--
			}
			otherwise = g.condition(shared, g.firstMatch(rules[start:], known+1, otherwise, result), otherwise)
		}
		rules = rules[:start]
	}
	return otherwise
}

// condition compares 64 bits in two halves, the upper first.
func (g graph) condition(c Condition, yes, no *node) *node {
	low := offsetArgs + 8*uint32(c.Index)
	high := low + 4
	switch c.Op {
	case OpEqual:
		return g.condition(masked(c.Index, math.MaxUint64, c.Value), yes, no)
	case OpMaskedEqual:
		lowHalf := g.equal(word{low, uint32(c.Value)}, uint32(c.ValueTwo), yes, no)
		return g.equal(word{high, uint32(c.Value >> 32)}, uint32(c.ValueTwo>>32), lowHalf, no)
	case OpGreater, OpGreaterEqual:
		jump := uint16(unix.BPF_JGT)
		if c.Op == OpGreaterEqual {
			jump = unix.BPF_JGE
		}
		lowHalf := g.test(whole(low), jump, uint32(c.Value), yes, no)
		tie := g.test(whole(high), unix.BPF_JEQ, uint32(c.Value>>32), lowHalf, no)
		return g.test(whole(high), unix.BPF_JGT, uint32(c.Value>>32), yes, tie)
	default:
		c.Op = c.Op.opposite()
		return g.condition(c, no, yes)
	}
}

// equal uses BPF_JSET where it can, which saves the instruction that masks.
func (g graph) equal(w word, value uint32, yes, no *node) *node {
	switch {
	case w.mask == 0:
		return yes
	case value == 0:
		return g.test(whole(w.offset), unix.BPF_JSET, w.mask, no, yes)
	case w.mask&(w.mask-1) == 0:
		return g.test(whole(w.offset), unix.BPF_JSET, w.mask, yes, no)
	default:
		return g.test(w, unix.BPF_JEQ, value, yes, no)
	}
}
