package microvm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/boot"
	"github.com/gojail/gojail/internal/sandbox/namespaces"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/toolcache"
	"github.com/gojail/gojail/rootfs"
	"github.com/gojail/gojail/seccomp"
)

func emulated(t *testing.T, volumes ...rootfs.Mount) (*backend, *sandbox.Plan) {
	t.Helper()
	made, _, err := New(Options{
		Kernel: testenv.Kernel(t), Accel: "tcg", Init: "/proc/self/exe", Volumes: volumes, Filter: seccomp.Options{NoSetID: true},
	})
	testenv.Check(t, err)
	b := made.(*backend)
	t.Cleanup(func() { _ = b.Close() })
	root, err := rootfs.Plan(rootfs.Options{User: volumes})
	testenv.Check(t, err)
	return b, &sandbox.Plan{Root: root, Limits: sandbox.Limits{Memory: 16 << 20, CPUs: 1}, Init: b.Init}
}

// takenOver returns boot files with which a script is the guest's init, as root and with no wall inside.
func takenOver(t *testing.T, b *backend, script string) *boot.Files {
	t.Helper()
	dir := testenv.Tree(t, map[string]string{"init": "#!/busybox sh\n/busybox mount -t proc proc /proc\n" + script})
	files, err := boot.Prepare(t.Context(), b.Kernel, dir+"/init", toolcache.Own())
	testenv.Check(t, err)
	t.Cleanup(files.Close)
	busybox := testenv.Content(t, testenv.Program(t, "busybox"))
	var initrd bytes.Buffer
	_, _ = io.Copy(&initrd, io.NewSectionReader(files.Initrd, 0, files.InitrdSize))
	archive := cpio.NewWriter(&initrd)
	_ = archive.WriteHeader(&cpio.Header{Name: "busybox", Mode: cpio.TypeReg | 0o755, Size: int64(len(busybox))})
	_, _ = io.WriteString(archive, busybox)
	testenv.Check(t, errors.Join(archive.Close(), os.WriteFile(dir+"/initrd", initrd.Bytes(), 0o644), os.Chmod(dir+"/initrd", 0o644), files.Initrd.Close()))
	files.Initrd, err = os.Open(dir + "/initrd")
	testenv.Check(t, err)
	return files
}

func TestAGuestThatIsTakenOverGetsNoMoreOfTheHost(t *testing.T) {
	t.Parallel()
	top := testenv.Tree(t, map[string]string{
		"secret": "SECRET", "ro/shown": "shown\n", "ro/out": "-> ../secret", "ro/covered/a": "SECRET", "ro/masked": "SECRET", "cow/a": "", "rw/guarded/a": "",
	})
	bind := func(name, target string, isWritable bool) rootfs.Mount {
		return rootfs.Mount{Kind: rootfs.Bind, Source: top + name, Target: target, Private: true, Writable: isWritable, IsFile: name == "/ro/shown"}
	}
	b, plan := emulated(t, bind("/ro", "/ro", false), bind("/rw", "/rw", true), bind("/rw/guarded", "/rw/guarded", false),
		bind("/ro/shown", "/ro/masked", false), rootfs.Mount{Kind: rootfs.Tmpfs, Target: "/ro/covered", Size: 1 << 20},
		rootfs.Mount{Kind: rootfs.Overlay, Source: top + "/cow", Target: "/cow", Private: true, Writable: true})
	unwritable := func() string {
		return testenv.Snapshot(t, top+"/ro") + testenv.Snapshot(t, top+"/cow") + testenv.Snapshot(t, top+"/rw/guarded")
	}
	before, shown := unwritable(), b.export(&plan.Root)
	m, err := b.startMonitor(t.Context(), plan, shown, takenOver(t, b, fmt.Sprintf(`exec 2> /errors
for module in /modules/*; do insmod $module; done
mkdir /v /fill /sys; mount -t 9p -o trans=virtio,version=9p2000.L /volumes /v; mount -t sysfs sysfs /sys
for dir in $(find /v -type d); do ln -s %s/secret $dir/planted; echo > $dir/new; chmod 6755 $dir/new; mknod $dir/node c 1 1; done
cat $(find /v ! -type d)
echo devices: $(cat /sys/bus/virtio/devices/*/device | sort) $(ls /sys/class/net /sys/bus/pci/devices/ /sys/block | grep -v :)
awk '/MemTotal/ { print "small:", $2 < 200000 }' /proc/meminfo
echo finished; sleep 1000`, top)))
	if err != nil && strings.Contains(err.Error(), "cannot be ID-mapped") {
		t.Skip(err)
	}
	testenv.Check(t, err)
	defer m.close()
	testenv.Eventually(t, "the script", func() bool { return bytes.Contains(m.console.Tail(), []byte("finished")) })
	t.Log(testenv.Reached)
	said := string(m.console.Tail())
	for text, isWanted := range map[string]bool{"shown": true, "SECRET": false, "devices: 0x0003 0x0009 0x0009 lo\r": true, "small: 1": true} {
		if strings.Contains(said, text) != isWanted {
			t.Errorf("want %q: %v; got %s", text, isWanted, said)
		}
	}
	if info, err := os.Stat(top + "/rw/new"); err != nil || info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 || unwritable() != before {
		t.Errorf("%v; the host has:\n%s", err, testenv.Snapshot(t, top))
	}
	checkMonitor(t, m, top)
}

// checkMonitor looks at what a guest would have if it took QEMU over too.
func checkMonitor(t *testing.T, m *monitor, top string) {
	threads := m.qemu.Threads()
	if len(threads) == 0 || !filepath.IsAbs(threads[0].ID) { // there is no cgroup to find it by
		return
	}
	status := testenv.Content(t, threads[0].ID, "status")
	for _, want := range []string{fmt.Sprintf("Uid:\t%d\t", namespaces.HostUser().UID), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, want) {
			t.Errorf("want %q in %s", want, status)
		}
	}
	for _, name := range []string{top + "/secret", kvmPath, "/etc/shadow"} {
		if _, err := os.Lstat(threads[0].ID + "/root" + name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("QEMU has %s: %v", name, err)
		}
	}
}

func TestBootFilesCannotBeChanged(t *testing.T) {
	b, _ := emulated(t)
	files, err := b.bootFiles(t.Context())
	testenv.Check(t, err)
	for _, file := range []*os.File{files.Kernel, files.Initrd} {
		if _, err := file.WriteAt([]byte{0}, 0); !errors.Is(err, unix.EPERM) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAGuestThatDoesNotBootSaysWhy(t *testing.T) {
	for script, want := range map[string]string{"exit 3": "Attempted to kill init", "sleep 1000": "not up after"} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			b, plan := emulated(t)
			if b.files = takenOver(t, b, script); want == "not up after" {
				b.pace.boot = time.Second
			}
			if _, err := b.Create(t.Context(), plan); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// The stand-in for /dev/kvm is a node of /dev/zero that only root may open.
func TestRootLendsADeviceToItsJail(t *testing.T) {
	if !namespaces.HostUser().Foreign {
		t.Skip("any other user's jail has that user's rights")
	}
	node := t.TempDir() + "/zero"
	if err := unix.Mknod(node, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))); err != nil {
		t.Skip(err)
	}
	device, err := lendDevice(node)
	if errors.Is(err, unix.EACCES) {
		t.Skip("the temporary directory is nodev")
	}
	testenv.Check(t, err)
	defer device.Close()
	b, plan := emulated(t)
	b.isEmulated = false
	outer, err := b.outerPlan(plan, &exports{}, size{1 << 20, 1})
	testenv.Check(t, err)
	box, err := b.outer.Create(t.Context(), outer)
	testenv.Check(t, err)
	defer box.Close()
	p, err := box.Start(t.Context(), &sandbox.Program{
		Paths: []string{"/bin/sh"}, Args: []string{"sh", "-c", "head -c 3 <> " + kvmPath}, Dir: "/", Limits: outer.Limits,
		Link: []*os.File{device, device, device},
	})
	testenv.Check(t, err)
	if said, _ := io.ReadAll(p.Streams().Stdout); string(said) != "\x00\x00\x00" {
		t.Errorf("got %q", said)
	}
}
