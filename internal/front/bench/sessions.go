package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gojail/gojail/jail"
)

const changedFiles, largeRepository = 100, 50_000

// A repository is a cow volume, and a session that has changed some files in it.
type repository struct {
	spec    jail.Spec
	session *jail.Session
}

func (s *session) measureSessions(ctx context.Context) error {
	job := jail.Job{Command: []string{systemProgram("true")}}
	cold, err := s.gojail(ctx, Gojail, s.Gojail, s.spec(job.Command))
	if err != nil {
		return err
	}
	small, err := s.openRepository(ctx, 0)
	if err != nil {
		s.skip("sessions", err) // a host may have no overlay for us
		return ctx.Err()
	}
	large, err := s.openRepository(ctx, largeRepository)
	if err != nil {
		return err
	}
	plain, err := jail.NewSession(ctx, s.spec(nil))
	if err != nil {
		return err
	}
	defer plain.Close()

	start := cold.entrant(job.Command)
	start.name = "a cold start, whole process"
	step := &entrant{name: "a step of true", run: timed(func(ctx context.Context) error { return succeeded(plain.Run(ctx, job)) })}
	fork := &entrant{name: fmt.Sprintf("a fork with %d changed files", changedFiles), run: small.fork}
	many := fmt.Sprintf("among %d files", largeRepository)
	openSmall := &entrant{name: "a first step in an empty repository", run: small.firstStep(job)}
	openLarge := &entrant{name: "a first step " + many, run: large.firstStep(job)}
	diffSmall := &entrant{name: fmt.Sprintf("a diff of %d files", changedFiles), run: timed(small.diff)}
	diffLarge := &entrant{name: diffSmall.name + " " + many, run: timed(large.diff)}
	race := s.newRace("sessions", 100, 3*time.Second)
	if err := race.run(ctx, start, step, fork, openSmall, openLarge, diffSmall, diffLarge); err != nil {
		return err
	}
	for _, pair := range [][2]*entrant{{step, start}, {fork, start}, {openLarge, openSmall}, {diffLarge, diffSmall}} {
		s.report.Sessions = append(s.report.Sessions, compare(pair[0], pair[1]))
	}
	return nil
}

func (s *session) openRepository(ctx context.Context, size int) (r repository, err error) {
	const filesInADirectory = 500
	root := filepath.Join(s.dir, "repository"+strconv.Itoa(size))
	err = os.Mkdir(root, 0o755)
	for i := 0; i < size && err == nil; i++ {
		dir := filepath.Join(root, strconv.Itoa(i/filesInADirectory))
		if i%filesInADirectory == 0 {
			s.Progress("making a repository", float64(i)/float64(size))
			err = errors.Join(os.Mkdir(dir, 0o755), ctx.Err())
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), nil, 0o644))
	}
	if err != nil {
		return r, err
	}
	r.spec = s.spec(nil)
	r.spec.Volumes = []jail.Volume{{Host: root, Jail: "/work", Mode: jail.CopyOnWrite}}
	if r.session, err = jail.NewSession(ctx, r.spec); err != nil {
		return r, err
	}
	s.undo = append(s.undo, func() error { r.session.Close(); return nil })
	changes := map[string][]byte{}
	for i := range changedFiles {
		changes[fmt.Sprintf("/work/%d/new%d", i%10, i)] = []byte(strings.Repeat("a line of a small file\n", 40))
	}
	return r, succeeded(r.session.Run(ctx, jail.Job{Files: changes}))
}

func (r repository) fork(ctx context.Context) (time.Duration, error) {
	begun := time.Now()
	fork, err := r.session.Fork(ctx)
	if err != nil {
		return 0, err
	}
	took := time.Since(begun)
	defer fork.Close()
	return took, repository{session: fork}.diff(ctx)
}

func (r repository) firstStep(job jail.Job) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		begun := time.Now()
		session, err := jail.NewSession(ctx, r.spec)
		if err != nil {
			return 0, err
		}
		defer session.Close()
		err = succeeded(session.Run(ctx, job))
		return time.Since(begun), err
	}
}

func (r repository) diff(ctx context.Context) error {
	patches, err := r.session.Diff(ctx)
	if files := strings.Count(patches["/work"], "diff --git"); err == nil && files != changedFiles {
		err = fmt.Errorf("its patch has %d files, not %d", files, changedFiles)
	}
	return err
}
