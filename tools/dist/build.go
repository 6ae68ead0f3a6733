package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

var architectures = []string{"amd64", "arm64"}

// A release is what gets packed, by paths beneath a prefix such as /usr/local.
type release struct {
	version  string
	time     time.Time
	programs map[string][]byte // by architecture
	shared   tree
}

const (
	manPage       = "share/man/man1/gojail.1"
	zshCompletion = "share/zsh/site-functions/_gojail"
)

func build(version string) (*release, error) {
	scratch, err := os.MkdirTemp("", "gojail-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	r := &release{version: version, programs: map[string][]byte{}, shared: tree{}}
	if r.time, err = sourceDate(); err != nil {
		return nil, err
	}
	for _, arch := range architectures {
		if r.programs[arch], err = compile(version, arch, filepath.Join(scratch, arch)); err != nil {
			return nil, err
		}
	}
	terms, err := licenses()
	if err != nil {
		return nil, err
	}
	for name, content := range terms {
		r.shared["share/doc/gojail/licenses/"+name] = content
	}
	gojail := filepath.Join(scratch, runtime.GOARCH, "gojail")
	if said, err := output(exec.Command(gojail, "version")); err != nil {
		return nil, err
	} else if !strings.HasPrefix(string(said), "gojail "+version+" ") {
		return nil, fmt.Errorf("the binary says %q: `make build VERSION=%s` must set main.version", said, version)
	}
	for kind, path := range map[string]string{
		"man": manPage, "zsh": zshCompletion,
		"bash": "share/bash-completion/completions/gojail", "fish": "share/fish/vendor_completions.d/gojail.fish",
	} {
		if r.shared[path], err = output(exec.Command(gojail, "completion", kind)); err != nil {
			return nil, err
		}
	}
	// The documents keep their places, so that the links between them work.
	for _, pattern := range []string{"*.md", "LICENSE*", "docs/*.*"} {
		if err := r.shared.add("share/doc/gojail", ".", pattern); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// compile leaves the flags to the Makefile.
func compile(version, arch, dir string) ([]byte, error) {
	command := exec.Command("make", "-s", "build", "BIN="+dir, "VERSION="+version)
	command.Env = buildEnvironment(arch)
	if _, err := output(command); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "gojail"))
}

// buildEnvironment keeps the caller's own Go settings out.
func buildEnvironment(arch string) []string {
	return append(os.Environ(), "MAKEFLAGS=", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0",
		"CGO_ENABLED=0", "GOFLAGS=-buildvcs=false", "GOWORK=off")
}

// sourceDate is SOURCE_DATE_EPOCH, or else the time of the last commit.
func sourceDate() (time.Time, error) {
	text := os.Getenv("SOURCE_DATE_EPOCH")
	if text == "" {
		committed, err := output(exec.Command("git", "log", "-1", "--no-show-signature", "--format=%ct"))
		if err != nil {
			return time.Time{}, fmt.Errorf("%w; outside a git checkout, set SOURCE_DATE_EPOCH", err)
		}
		text = strings.TrimSpace(string(committed))
	}
	seconds, err := strconv.ParseUint(text, 10, 33) // what a tar header holds
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH must be the seconds since 1970: %w", err)
	}
	return time.Unix(int64(seconds), 0), nil
}

func output(command *exec.Cmd) ([]byte, error) {
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	return out, nil
}
