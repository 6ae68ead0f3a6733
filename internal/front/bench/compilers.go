package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gojail/gojail/internal/plan/interp"
	"github.com/gojail/gojail/jail"
)

// A compiledCase is a program that differs each time, so that no cache has its result.
type compiledCase struct {
	language, file, code string
	bare                 []string
}

// measureCompilers is only for those who ask, since it first fills the caches of both sides.
func (s *session) measureCompilers(ctx context.Context) error {
	if s.Sections == nil {
		s.skip("compilers", errors.New("it can take a minute of its own: ask for it with --only compilers"))
		return nil
	}
	pool, err := jail.NewPool(ctx, s.spec(nil), jail.PoolOptions{Jobs: 1})
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, c := range []compiledCase{
		{"cpp", "a.cpp", "#include <bits/stdc++.h>\nint unused = %d;\nint main() { std::cout << 1 + 2 << std::endl; }\n", []string{"g++", "-O2"}},
		{"go", "a.go", "package main\nimport \"fmt\"\nvar unused = %d\nfunc main() { fmt.Println(1 + 2) }\n", []string{"go", "run"}},
	} {
		compiler, err := interp.Resolve(c.bare[0], interp.Caller{})
		if err != nil {
			s.skip(c.language, err)
		} else if err := s.raceCompiled(ctx, pool, c, compiler.Path); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) raceCompiled(ctx context.Context, pool *jail.Pool, c compiledCase, compiler string) error {
	version := 0
	next := func() string {
		version++
		return fmt.Sprintf(c.code, version)
	}
	jailed := &entrant{name: "a job in " + c.language, run: timed(func(ctx context.Context) error {
		return answered(pool.Run(ctx, jail.Job{Code: next(), Language: c.language}))
	})}
	argv := slices.Concat([]string{compiler}, c.bare[1:], []string{c.file})
	bare := &entrant{name: c.bare[0] + " " + c.bare[1] + ", with no jail", run: func(ctx context.Context) (time.Duration, error) {
		if err := os.WriteFile(filepath.Join(s.dir, c.file), []byte(next()), 0o600); err != nil {
			return 0, err
		}
		return process{argv: argv, dir: s.dir, env: []string{"GOCACHE=" + filepath.Join(s.dir, "go-build")}}.run(ctx)
	}}
	race := s.newRace("compilers: "+c.language, 10, 0)
	race.warmUps = 1
	if err := race.run(ctx, jailed, bare); err != nil {
		return err
	}
	s.report.Judging = append(s.report.Judging, compare(jailed, bare))
	return nil
}
