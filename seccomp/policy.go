package seccomp

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// policy is an ordered list of rules for one architecture: the first that matches a call decides.
type policy struct {
	arch     arch
	rules    []Rule
	fallback Rule // for a call that no rule matches
	trace    bool
	flags    uint

	// chains holds, by number, the rules that can decide a call. Each ends with its only unconditional rule.
	chains [][]*Rule

	// firstHidden, unless 0, is the number from which ENOSYS replaces the fallback.
	firstHidden uint32
}

func newPolicy(a arch, options Options) (*policy, error) {
	p := &policy{arch: a, trace: options.Trace, fallback: unknownCalls()}
	if options.Trace {
		p.rules = append(p.rules, listenerGuard())
	}
	if options.NoSetID {
		p.rules = append(p.rules, setIDGuards()...)
		if !options.Template { // its jobs stack a filter that has them
			p.rules = append(p.rules, userNamespaceGuards()...)
		}
	}
	for _, name := range options.Allow {
		if err := checkName(a, name); err != nil {
			return nil, err
		}
	}
	p.rules = append(p.rules,
		Rule{Names: slices.Clone(options.Allow), Action: ActAllow, Reason: "asked for with --allow-syscall"})
	if options.Template {
		p.rules = append(p.rules, templateRule())
	}
	p.rules = append(p.rules, initGuards()...)
	if options.Profile == nil {
		p.rules = append(p.rules, allowlist(a)...)
	} else if err := p.addProfile(options.Profile); err != nil {
		return nil, fmt.Errorf("seccomp profile: %w", err)
	}
	p.index()
	return p, nil
}

// index fills in the chains, and drops from each rule the names that it can never decide.
func (p *policy) index() {
	for i := range p.rules {
		rule := &p.rules[i]
		var live []string
		for _, name := range rule.Names {
			nr, exists := p.arch.number(name)
			if !exists {
				continue
			}
			for len(p.chains) <= int(nr) {
				p.chains = append(p.chains, nil)
			}
			if chain := p.chains[nr]; !complete(chain) && (chain == nil || chain[len(chain)-1] != rule) {
				p.chains[nr] = append(chain, rule)
				live = append(live, name)
			}
		}
		rule.Names = live
	}
	for nr, chain := range p.chains {
		if !complete(chain) {
			p.chains[nr] = append(chain, p.lastResort(uint32(nr)))
		}
	}
}

func (p *policy) hides(nr uint32) bool { return p.firstHidden != 0 && nr >= p.firstHidden }

func (p *policy) lastResort(nr uint32) *Rule {
	if p.hides(nr) {
		return new(unknownCalls())
	}
	return &p.fallback
}

func complete(chain []*Rule) bool { return len(chain) > 0 && len(chain[len(chain)-1].Args) == 0 }

func (p *policy) chain(nr uint32) []*Rule {
	switch {
	case nr >= x32Bit: // whatever a profile says: these numbers would reach the same calls past their rules
		return []*Rule{new(unknownCalls())}
	case int(nr) >= len(p.chains):
		return []*Rule{p.lastResort(nr)}
	default:
		return p.chains[nr]
	}
}

func (p *policy) decide(nr uint32, args [6]uint64) *Rule {
	chain := p.chain(nr)
	return chain[slices.IndexFunc(chain, func(rule *Rule) bool { return rule.matches(args) })]
}

// verdict is what the program returns when rule decides call nr.
func (p *policy) verdict(nr uint32, rule *Rule) uint32 {
	routine := nr == unix.SYS_CLONE3 && rule.Errno == unix.ENOSYS // the same number on both architectures
	if p.trace && rule.Action == ActErrno && rule.Errno != 0 && !routine && rule.Reason != listenerReason {
		return unix.SECCOMP_RET_USER_NOTIF
	}
	return rule.verdict()
}
