//go:build cgo

package oci

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/configs/validate"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/rootfs"
)

// load reads a config as runc does, in a bundle of its own, and allows no unknown field.
func load(t *testing.T, config []byte) (*specs.Spec, *configs.Config) {
	t.Helper()
	var spec specs.Spec
	decoder := json.NewDecoder(bytes.NewReader(config))
	decoder.DisallowUnknownFields()
	testenv.Check(t, decoder.Decode(&spec))
	t.Chdir(testenv.Tree(t, map[string]string{"rootfs/": ""}))
	converted, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{CgroupName: "test", Spec: &spec})
	testenv.Check(t, err)
	testenv.Check(t, validate.Validate(converted))
	return &spec, converted
}

func mountAt(t *testing.T, config *configs.Config, target string) *configs.Mount {
	t.Helper()
	i := slices.IndexFunc(config.Mounts, func(m *configs.Mount) bool { return m.Destination == target })
	if i < 0 {
		t.Fatalf("nothing is mounted at %s", target)
	}
	return config.Mounts[i]
}

func TestExportMeansTheSameToLibcontainer(t *testing.T) {
	data := t.TempDir()
	text, err := Export(newPlan(t, "", rootfs.Mount{Kind: rootfs.Bind, Source: data, Target: "/data", Private: true}), newProgram())
	testenv.Check(t, err)
	spec, config := load(t, text)
	if r := config.Cgroups.Resources; r.Memory != 64<<20 || r.MemorySwap != r.Memory || *r.PidsLimit != 7 || 2*r.CpuQuota != int64(r.CpuPeriod) {
		t.Errorf("the limits are %+v", r)
	}
	if p := spec.Process; p.User.UID != 1000 || p.User.GID != 100 || p.Args[0] != "/bin/true" || len(config.Capabilities.Bounding) > 0 || !config.NoNewPrivileges {
		t.Errorf("the process is %+v", p)
	}
	if !config.Readonlyfs || !config.Namespaces.Contains(configs.NEWNET) || config.Seccomp.DefaultAction != configs.Errno {
		t.Errorf("a wall is missing: %+v", config)
	}
	const sealed = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	if m := mountAt(t, config, "/data"); m.Source != data || m.Flags&sealed != sealed || m.RecAttr.Attr_set&unix.MOUNT_ATTR_RDONLY == 0 {
		t.Errorf("the volume is %+v", m)
	}
}

func TestExportMountsNothingOnTheTree(t *testing.T) {
	tree := testenv.Tree(t, map[string]string{"bin/sh": "", "etc/motd": "", "etc/hosts": "", "sbin": "-> bin", "dev/sda": "", "tmp/stale": ""})
	text, err := Export(newPlan(t, tree), newProgram())
	testenv.Check(t, err)
	_, config := load(t, text)
	var shown []string
	for _, m := range config.Mounts {
		if strings.HasPrefix(m.Source, tree) {
			shown = append(shown, m.Destination)
		}
	}
	if !slices.Equal(shown, []string{"/bin", "/etc/motd"}) {
		t.Errorf("the tree gives %q", shown)
	}
}

func TestGuestWritesOnlyWhereThePlanDoes(t *testing.T) {
	plan := newPlan(t, "", rootfs.Mount{Kind: rootfs.Bind, Source: t.TempDir(), Target: "/tmp/data", Private: true})
	_, config := load(t, Guest(&plan.Root, t.TempDir()))
	for _, m := range config.Mounts {
		if writable := m.Flags&unix.MS_RDONLY == 0; m.IsBind() && writable != (m.Source == rootfs.Home) {
			t.Errorf("%+v", m)
		}
	}
	if m := mountAt(t, config, GuestJail+"/proc"); !strings.HasSuffix(m.Source, Empty) {
		t.Errorf("the file server has the shell's /proc: %+v", m)
	}
	mountAt(t, config, GuestJail+"/tmp/data")
}
