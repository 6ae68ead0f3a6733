package seccomp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxErrno         = 4095
	maxArgumentRules = 8192 // counting one for each name
)

// addProfile appends a Docker-format profile's rules, in an order that gives them runc's meaning.
func (p *policy) addProfile(data []byte) error {
	source, err := decodeProfile(data)
	if err != nil {
		return err
	}
	if p.fallback, err = parseAction(source.DefaultAction, source.DefaultErrnoRet, source.DefaultErrno); err != nil {
		return fmt.Errorf("defaultAction: %w", err)
	}
	p.fallback.Reason = "the profile's default action"
	if err := source.checkArchitectures(); err != nil {
		return err
	}
	if p.flags, err = source.loadFlags(); err != nil {
		return err
	}
	rules, err := source.rules(p.arch)
	if err != nil {
		return err
	}
	newer := p.hideNewerThan(rules)
	// runc skips a rule that repeats the default, so such a rule shadows no other.
	rules = slices.DeleteFunc(rules, func(rule Rule) bool { return rule.verdict() == p.fallback.verdict() })
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(a.rank(), b.rank()) })
	p.rules = slices.Concat(p.rules, rules, []Rule{newer})
	return nil
}

// rank orders a profile's rules. As in libseccomp, the first one without arguments overrides all others.
// Among the rest libseccomp's choice depends on the shape of its tree; ours is the stricter action.
func (r *Rule) rank() int64 {
	if len(r.Args) == 0 {
		return math.MinInt64
	}
	return int64(int32(r.verdict() & unix.SECCOMP_RET_ACTION_FULL)) // the kernel's own precedence
}

// hideNewerThan gives ENOSYS to the calls numbered above all that a default-deny profile names, as runc does,
// so that an old profile lets a new libc fall back. It returns the rule for those that have names.
func (p *policy) hideNewerThan(rules []Rule) Rule {
	newer := deny(unix.ENOSYS, "newer than every call that the profile names", "")
	if action := p.fallback.Action; action == ActAllow || action == ActLog || action == ActTrace {
		return newer
	}
	for _, rule := range rules {
		for _, name := range rule.Names {
			if nr, exists := p.arch.number(name); exists {
				p.firstHidden = max(p.firstHidden, nr+1)
			}
		}
	}
	newer.Names = slices.DeleteFunc(p.arch.names(), func(name string) bool {
		nr, _ := p.arch.number(name)
		return !p.hides(nr)
	})
	return newer
}

// checkArchitectures has nothing to apply: these keys only add ABIs to the native one, and a jail has no other.
func (source *profile) checkArchitectures() error {
	if len(source.Architectures) > 0 && len(source.ArchMap) > 0 {
		return errors.New("both architectures and archMap are given: keep one")
	}
	names := source.Architectures
	for _, entry := range source.ArchMap {
		names = append(append(names, entry.Architecture), entry.SubArchitectures...)
	}
	for _, name := range names {
		if !strings.HasPrefix(name, "SCMP_ARCH_") {
			return fmt.Errorf("unknown architecture %s: use names such as SCMP_ARCH_X86_64", quote(name))
		}
	}
	return nil
}

func (source *profile) loadFlags() (flags uint, err error) {
	if source.ListenerPath != "" || source.ListenerMetadata != "" {
		return 0, errors.New("listenerPath and listenerMetadata are not supported: remove them, and see --trace-denied")
	}
	for _, flag := range source.Flags {
		switch flag {
		case "SECCOMP_FILTER_FLAG_TSYNC": // always so: the program starts as one thread
		case "SECCOMP_FILTER_FLAG_LOG":
			flags |= unix.SECCOMP_FILTER_FLAG_LOG
		case "SECCOMP_FILTER_FLAG_SPEC_ALLOW":
			flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		default:
			return 0, fmt.Errorf("the flag %s is not supported: remove it", quote(flag))
		}
	}
	return flags, nil
}

func (source *profile) rules(a arch) ([]Rule, error) {
	var (
		rules         []Rule
		argumentRules int
	)
	for i, entry := range source.Syscalls {
		place := "syscalls[" + strconv.Itoa(i) + "]"
		rule, err := entry.parse(a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		applies, err := entry.appliesTo(a)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		if !applies {
			continue
		}
		rule.Reason = "the profile's " + place
		for _, rule.Args = range alternatives(rule.Args) {
			if len(rule.Args) > 0 {
				argumentRules += len(rule.Names)
			}
			if argumentRules > maxArgumentRules {
				return nil, fmt.Errorf("more than the limit of %d rules with arguments", maxArgumentRules)
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// alternatives follows runc: conditions must all hold, unless two test the same argument, when any one is enough.
func alternatives(args []Condition) [][]Condition {
	var tested [6]bool
	for _, c := range args {
		if tested[c.Index] {
			return slices.Collect(slices.Chunk(args, 1))
		}
		tested[c.Index] = true
	}
	return [][]Condition{args}
}

func (r *profileRule) parse(a arch) (Rule, error) {
	rule, err := parseAction(r.Action, r.ErrnoRet, r.Errno)
	if err != nil {
		return Rule{}, err
	}
	if (r.Name == "") == (len(r.Names) == 0) {
		return Rule{}, errors.New("give either name or names")
	}
	rule.Names = r.Names
	if r.Name != "" {
		rule.Names = []string{r.Name}
	}
	for _, name := range rule.Names {
		if err := checkName(a, name); err != nil {
			return Rule{}, err
		}
	}
	for _, c := range r.Args {
		switch {
		case c.Index > 5:
			return Rule{}, fmt.Errorf("argument index %d: a call has arguments 0 to 5", c.Index)
		case c.Op.symbol() == "":
			return Rule{}, fmt.Errorf("unknown op %s: use SCMP_CMP_EQ, _NE, _LT, _LE, _GT, _GE or _MASKED_EQ",
				quote(string(c.Op)))
		case c.Op == OpMaskedEqual:
			c.ValueTwo &= c.Value // as libseccomp does
		case c.ValueTwo != 0:
			return Rule{}, fmt.Errorf("valueTwo means nothing to %s: remove it, or use %s", c.Op, OpMaskedEqual)
		}
		rule.Args = append(rule.Args, c)
	}
	return rule, nil
}

func parseAction(action Action, errnoRet *uint, errnoName string) (Rule, error) {
	switch action {
	case ActAllow, ActLog, ActTrap, ActKillThread, ActKillProcess:
		return Rule{Action: action}, nil
	case "SCMP_ACT_KILL":
		return Rule{Action: ActKillThread}, nil
	case ActErrno, ActTrace:
		errno, err := parseErrno(errnoRet, errnoName)
		return Rule{Action: action, Errno: errno}, err
	case "SCMP_ACT_NOTIFY":
		return Rule{}, errors.New("SCMP_ACT_NOTIFY is not supported: use SCMP_ACT_ERRNO with --trace-denied")
	case "":
		return Rule{}, errors.New("the action is missing: give one such as SCMP_ACT_ALLOW or SCMP_ACT_ERRNO")
	default:
		return Rule{}, fmt.Errorf("unknown action %s: use one such as SCMP_ACT_ALLOW or SCMP_ACT_ERRNO",
			quote(string(action)))
	}
}

// parseErrno prefers the name, as Podman does.
func parseErrno(number *uint, name string) (syscall.Errno, error) {
	switch {
	case name != "":
		for errno := range syscall.Errno(maxErrno + 1) {
			if name == unix.ErrnoName(errno) || name == strconv.Itoa(int(errno)) ||
				name == "EOPNOTSUPP" && errno == unix.EOPNOTSUPP {
				return errno, nil
			}
		}
		return 0, fmt.Errorf("unknown errno %s: use a name such as EPERM, or a number", quote(name))
	case number == nil:
		return unix.EPERM, nil
	case *number > maxErrno:
		return 0, fmt.Errorf("errno %d is above the kernel's limit of %d", *number, maxErrno)
	default:
		return syscall.Errno(*number), nil
	}
}
