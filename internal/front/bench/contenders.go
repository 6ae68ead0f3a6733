package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/gojail/gojail/jail"
)

// The names of the contenders that every report has.
const (
	Bare   = "no jail"
	Gojail = "gojail"
)

// Slow contenders run in one round of so many.
const (
	slow     = 5
	verySlow = 20
)

// A contender is one way to run a command.
type contender struct {
	name, enforces string
	every          int // see entrant
	ownRoot        bool
	// wrap returns the command line for one run.
	wrap func(command []string) ([]string, error)
}

func (c contender) entrant(command []string) *entrant {
	return &entrant{name: c.name, every: c.every, run: func(ctx context.Context) (time.Duration, error) {
		argv, err := c.wrap(command)
		if err != nil {
			return 0, err
		}
		return process{argv: argv}.run(ctx)
	}}
}

func (c contender) try(ctx context.Context, command []string) error {
	_, err := c.entrant(command).run(ctx)
	return err
}

// contenders returns those that can run the command here. A peer that cannot is skipped.
func (s *session) contenders(ctx context.Context) ([]contender, error) {
	if s.field != nil {
		return s.field, nil
	}
	s.Progress("trying each sandbox", 0)
	// In a jail first: a command that fails there is never run without one.
	ours, err := s.gojail(ctx, Gojail, s.Gojail, s.spec(s.Command))
	if err != nil {
		return nil, fmt.Errorf("the command must succeed under gojail: %w", err)
	}
	field := []contender{{name: Bare, enforces: "nothing", wrap: after(nil)}, ours}
	if s.Baseline != "" {
		baseline, err := s.gojail(ctx, "baseline", s.Baseline, s.spec(s.Command))
		if err != nil {
			return nil, fmt.Errorf("--baseline needs another build of gojail: %w", err)
		}
		field = append(field, baseline)
	}
	if s.Image != "" {
		spec := s.spec(s.Command)
		spec.Image = s.Image
		image, err := s.gojail(ctx, "gojail --image", s.Gojail, spec, "--image", s.Image)
		if err != nil {
			return nil, fmt.Errorf("the command must succeed in the image: %w", err)
		}
		image.ownRoot = true
		field = append(field, image)
	}
	for i, peer := range peers() {
		if !chosen(s.Peers, peer.name) {
			continue
		}
		s.Progress("trying each sandbox", float64(i)/float64(len(peers())))
		if c, err := s.enter(ctx, peer); err == nil {
			field = append(field, c)
		} else {
			s.skip(peer.name, err)
		}
	}
	s.field = field
	return field, ctx.Err()
}

// gojail is a contender that says what it enforces from the Result of a real run of spec.
func (s *session) gojail(ctx context.Context, name, binary string, spec jail.Spec, flags ...string) (contender, error) {
	binary, err := findProgram(binary)
	if err != nil {
		return contender{}, err
	}
	result, err := jail.Run(ctx, spec)
	if err := succeeded(result, err); err != nil {
		return contender{}, err
	}
	walls := "namespaces, seccomp allowlist"
	if spec.Isolation != "" {
		walls = "gVisor's kernel"
	}
	limits := fmt.Sprintf("memory (%s), pids (%s) and CPU (%s) limits",
		result.EnforcedBy.Memory, result.EnforcedBy.Pids, result.EnforcedBy.CPU)
	if by := result.EnforcedBy; by.Memory == by.Pids && by.Pids == by.CPU {
		limits = "memory, pids and CPU limits (" + by.Memory + ")"
	}
	prefix := slices.Concat([]string{binary, "--audit", spec.Audit}, flags, []string{"--"})
	c := contender{
		name: name, enforces: walls + ", " + limits + ", timeout, audit log",
		wrap: func(command []string) ([]string, error) { return slices.Concat(prefix, command), nil },
	}
	return c, c.try(ctx, s.Command)
}

// after is the wrap of a contender that needs the command's full path at the end of its own.
func after(prefix []string) func([]string) ([]string, error) {
	return func(command []string) ([]string, error) {
		path, err := findProgram(command[0])
		return slices.Concat(prefix, []string{path}, command[1:]), err
	}
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrNotFound) && exists("/usr/sbin/"+name) { // Debian's runc, off an ordinary user's PATH
		return "/usr/sbin/" + name, nil
	} else if errors.Is(err, exec.ErrNotFound) {
		return "", fmt.Errorf("%s is not installed", name)
	} else if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
