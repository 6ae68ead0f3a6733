package oci

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

func newPlan(t *testing.T, tree string, user ...rootfs.Mount) *sandbox.Plan {
	t.Helper()
	user = append(user, rootfs.Mount{Kind: rootfs.Tmpfs, Target: rootfs.Home, Size: 1 << 20, Writable: true})
	layout, err := rootfs.Plan(rootfs.Options{Tree: tree, UID: 1000, GID: 100, Hostname: sandbox.Hostname, CPUs: 1, User: user})
	testenv.Check(t, err)
	filter, err := seccomp.New(seccomp.Options{})
	testenv.Check(t, err)
	return &sandbox.Plan{Root: layout, UID: 1000, GID: 100, Filter: filter}
}

func newProgram(files ...sandbox.File) *sandbox.Program {
	return &sandbox.Program{
		Paths: []string{"/bin/true"}, Args: []string{"true"}, Env: []string{"A=b"}, Dir: rootfs.Home, Files: files,
		Limits: sandbox.Limits{Memory: 64 << 20, Pids: 7, CPUs: 0.5},
	}
}

func TestExportRefusesWhatItCannotSay(t *testing.T) {
	proxied, traced := newPlan(t, ""), newPlan(t, "")
	proxied.ProxyPort, traced.Trace = 3128, true
	for want, plan := range map[string]*sandbox.Plan{
		"--allow-host": proxied, "--trace-denied": traced, "/tmp/big is over": newPlan(t, ""),
		"cow volume": newPlan(t, "", rootfs.Mount{Kind: rootfs.Overlay, Source: "/usr", Target: "/work"}),
	} {
		_, err := Export(plan, newProgram(sandbox.File{Path: "/tmp/big", Content: make([]byte, maxFile+1)}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestEscapeSurvivesTheShell(t *testing.T) {
	content := []byte(`-n \c \0101 %s '"$(x)` + "\x001")
	for c := range 256 {
		content = append(content, byte(c))
	}
	got, err := exec.Command("/bin/sh", "-c", `printf %b "$1"`, "sh", escape(string(content))).Output()
	if err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %q, %v", got, err)
	}
}
