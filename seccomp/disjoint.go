package seccomp

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// libseccomp, and so every OCI runtime, ignores the order of rules, lets an unconditional rule override
// the others, and takes one condition for each argument. "All of ioctl but TIOCSTI" must therefore be
// spelled as the pieces that remain once TIOCSTI is cut out.

// maxSplitWork bounds that cutting, which rules that overlap in many ways make exponential.
const maxSplitWork = 1 << 22

// splitter counts its work. Past maxSplitWork, its results mean nothing.
type splitter struct{ work int }

func (s *splitter) spend(work int) bool {
	s.work += work
	return s.work <= maxSplitWork
}

// disjoint returns rules that decide as the policy does, in any order.
func (p *policy) disjoint() ([]Rule, error) {
	var (
		s     splitter
		rules []Rule
	)
	for i := range p.rules {
		rule := &p.rules[i]
		if rule.verdict() == p.fallback.verdict() { // libseccomp rejects these
			continue
		}
		var intact []string
		for _, name := range rule.Names {
			nr, _ := p.arch.number(name)
			pieces := s.remainder(rule, p.chains[nr])
			if !s.spend(1) {
				return nil, fmt.Errorf("the rules for %s overlap in too many ways: give rules with different actions separate arguments", name)
			}
			if len(pieces) == 1 && slices.Equal(pieces[0], rule.Args) {
				intact = append(intact, name)
				continue
			}
			for _, args := range pieces {
				rules = append(rules, rule.with([]string{name}, args))
			}
		}
		if intact != nil {
			rules = append(rules, rule.with(intact, rule.Args))
		}
	}
	return rules, nil
}

func (r Rule) with(names []string, args []Condition) Rule {
	r.Names, r.Args = slices.Clone(names), slices.Clone(args)
	return r
}

// remainder returns the arguments that match rule and no earlier rule of the chain that decides otherwise.
func (s *splitter) remainder(rule *Rule, chain []*Rule) [][]Condition {
	pieces := [][]Condition{rule.Args}
	for _, earlier := range chain {
		if earlier == rule || !s.spend(0) {
			break
		}
		if earlier.verdict() != rule.verdict() {
			var rest [][]Condition
			for _, piece := range pieces {
				rest = append(rest, s.subtract(piece, earlier.Args)...)
			}
			pieces = rest
		}
	}
	return pieces
}

func (s *splitter) subtract(piece, cut []Condition) (outside [][]Condition) {
	for _, c := range cut {
		if s.narrow(piece, c) == nil {
			return [][]Condition{piece}
		}
	}
	inside := [][]Condition{piece}
	for _, c := range cut {
		var stillInside [][]Condition
		for _, part := range inside {
			for _, negation := range c.negations() {
				outside = append(outside, s.narrow(part, negation)...)
			}
			stillInside = append(stillInside, s.narrow(part, c)...)
		}
		inside = stillInside
	}
	return outside
}

// narrow returns the pieces in which both piece and c hold.
func (s *splitter) narrow(piece []Condition, c Condition) (pieces [][]Condition) {
	const pieceCost = 32
	if !s.spend(pieceCost) {
		return nil
	}
	i := slices.IndexFunc(piece, func(other Condition) bool { return other.Index == c.Index })
	if i < 0 {
		return [][]Condition{append(slices.Clip(piece), c)}
	}
	if piece[i].Op == OpEqual { // the usual case, spared the patterns
		if c.holds(piece[i].Value) {
			return [][]Condition{piece}
		}
		return nil
	}
	ours, theirs := piece[i].patterns(), c.patterns()
	s.spend(len(ours) * len(theirs))
	if len(intersect(ours, patternsOf(c.negations()))) == 0 {
		return [][]Condition{piece}
	}
	for _, both := range intersect(ours, theirs) {
		s.spend(pieceCost)
		narrowed := slices.Clone(piece)
		narrowed[i] = both
		pieces = append(pieces, narrowed)
	}
	return pieces
}

func intersect(ours, theirs []Condition) (both []Condition) {
	for _, a := range ours {
		for _, b := range theirs {
			if (a.ValueTwo^b.ValueTwo)&a.Value&b.Value == 0 {
				both = append(both, masked(a.Index, a.Value|b.Value, a.ValueTwo|b.ValueTwo))
			}
		}
	}
	return both
}

// negations returns conditions of which exactly one holds when c does not.
func (c Condition) negations() []Condition {
	if c.Op != OpMaskedEqual {
		c.Op = c.Op.opposite()
		return []Condition{c}
	}
	var firstDifferences []Condition
	for rest := c.Value; rest != 0; {
		bit := uint64(1) << (bits.Len64(rest) - 1)
		rest &^= bit
		mask := c.Value &^ rest
		firstDifferences = append(firstDifferences, masked(c.Index, mask, c.ValueTwo&mask^bit))
	}
	return firstDifferences
}

// patterns spells c as alternatives that all use OpMaskedEqual.
func (c Condition) patterns() []Condition {
	if c.Op == OpMaskedEqual {
		return []Condition{c}
	}
	// The values that first differ from c.Value at a given bit are all above it, or all below.
	exact := masked(c.Index, math.MaxUint64, c.Value)
	return slices.DeleteFunc(append(exact.negations(), exact),
		func(pattern Condition) bool { return !c.holds(pattern.ValueTwo) })
}

func patternsOf(alternatives []Condition) (patterns []Condition) {
	for _, c := range alternatives {
		patterns = append(patterns, c.patterns()...)
	}
	return patterns
}
