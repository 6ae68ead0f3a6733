//go:build !lean

package microvm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/microvm/boot"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/sandbox/pid1"
	"github.com/gojail/gojail/internal/sandbox/stdio"
	"github.com/gojail/gojail/rootfs"
)

const (
	// guestAllowance is the memory that a guest has beyond the limit, for its kernel and init.
	guestAllowance = 160 << 20
	// monitorAllowance is what QEMU has beyond that, with translationCache in it.
	monitorAllowance = 160 << 20
	translationCache = 64 << 20
	monitorThreads   = 128 // it has up to 64 for 9p
)

// The descriptors that QEMU gets, after its channel.
const (
	kernelFD = sandbox.LinkFD + iota
	initrdFD
	kvmFD
)

func findQEMU() (string, error) {
	qemu, err := exec.LookPath("qemu-system-x86_64")
	if err != nil {
		return "", errors.New("--isolation microvm needs qemu-system-x86_64, which is not on PATH: " +
			"install QEMU (on Debian and Ubuntu: apt install qemu-system-x86)")
	}
	return filepath.EvalSymlinks(qemu)
}

// A monitor is one running QEMU, in its outer box.
type monitor struct {
	sandbox.Box
	backend *backend
	qemu    sandbox.Process
	pipes   *stdio.Pipes
	console *stdio.Output // the guest's, with QEMU's own complaints
	size    size
	ended   chan struct{}   // closed when nothing is left in the outer box
	outcome sandbox.Outcome // QEMU's, from then on
}

// A size is a guest's.
type size struct {
	memory     int64
	processors int
}

func sizeFor(limits sandbox.Limits, files *boot.Files) size {
	const pageTables = 32 // and the kernel's other records, as a share of all memory
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // cannot fail
	memory := min(limits.Memory, int64(host.Totalram)*int64(host.Unit))
	return size{memory + memory/pageTables + files.InitrdSize + guestAllowance, min(int(math.Ceil(limits.CPUs)), runtime.NumCPU(), 255)}
}

func (b *backend) startMonitor(ctx context.Context, plan *sandbox.Plan, shown *exports, files *boot.Files) (_ *monitor, err error) {
	m := &monitor{backend: b, size: sizeFor(plan.Limits, files), ended: make(chan struct{})}
	outer, err := b.outerPlan(plan, shown, m.size)
	if err != nil {
		return nil, err
	}
	program := &sandbox.Program{
		Paths: []string{b.qemu}, Args: b.arguments(shown, m.size), Dir: "/", Limits: outer.Limits, Link: []*os.File{files.Kernel, files.Initrd},
	}
	if !b.isEmulated {
		kvm, err := lendDevice(kvmPath)
		if err != nil {
			return nil, &sandbox.StepError{Step: sandbox.StepBoot, Err: err}
		}
		defer kvm.Close()
		program.Link = append(program.Link, kvm)
	}
	if m.Box, err = b.outer.Create(ctx, outer); err != nil {
		return nil, err
	}
	if m.qemu, err = m.Start(ctx, program); err != nil {
		m.Close()
		return nil, err
	}
	m.pipes = m.qemu.Streams()
	_ = m.pipes.Stdin.Close()
	m.console = stdio.CopyOutput(m.pipes.Stdout, nil, 0)
	go func() {
		defer close(m.ended)
		m.outcome = m.qemu.Wait()
	}()
	return m, nil
}

func (b *backend) outerPlan(plan *sandbox.Plan, shown *exports, guest size) (*sandbox.Plan, error) {
	mounts := append([]rootfs.Mount{{Kind: rootfs.Dir, Target: exportDir + wire.SystemExport}}, shown.mounts...)
	if prefix := filepath.Dir(filepath.Dir(b.qemu)); !rootfs.Beneath(b.qemu, "/usr") {
		for _, dir := range [...]string{filepath.Dir(b.qemu), prefix + "/lib", prefix + "/share/qemu"} {
			if source, err := filepath.EvalSymlinks(dir); err == nil && prefix != "/" {
				mounts = append(mounts, rootfs.Mount{Kind: rootfs.Bind, Target: dir, Source: source, Private: true})
			}
		}
	}
	if !b.isEmulated {
		mounts = append(mounts, rootfs.Mount{Kind: rootfs.Link, Target: kvmPath, Source: ownFD(kvmFD)})
	}
	root, err := rootfs.Plan(rootfs.Options{UID: wire.User, GID: wire.User, Hostname: sandbox.Hostname, Extra: mounts})
	return &sandbox.Plan{
		Root: root, UID: wire.User, GID: wire.User, Filter: b.filter, HasOneUser: true, Merged: true, Channel: true, Pauses: true,
		Limits: sandbox.Limits{
			Memory: guest.memory + monitorAllowance, Pids: monitorThreads + guest.processors, CPUs: float64(guest.processors),
		},
		ProxyPort: plan.ProxyPort, Dials: plan.ProxyPort != 0, // see relayProxy
		CgroupParent: plan.CgroupParent, RequireCgroups: plan.RequireCgroups, Init: plan.Init,
	}, err
}

func ownFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// arguments give the guest a serial console, a port for the channel, its exports, and the timers that a kernel boots by.
func (b *backend) arguments(shown *exports, guest size) []string {
	settings := "console=ttyS0 quiet loglevel=2 panic=-1 oops=panic reboot=t pci=off cryptomgr.notests random.trust_cpu=on rdinit=" + pid1.GuestName
	accel, cpu := "kvm", "host,vmx=off,svm=off" // nested virtualisation is much of KVM's code
	if b.isEmulated {
		accel, cpu = fmt.Sprint("tcg,tb-size=", translationCache>>20), "max,la57=off" // a fifth level of page tables is slow
		settings += fmt.Sprint(" tsc=reliable no_timer_check tsc_early_khz=", counterKHz())
	}
	args := []string{
		b.qemu, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-machine", "microvm,x-option-roms=on,rtc=on,pit=on,pic=on,usb=off,pcie=off,mem-merge=off", "-accel", accel, "-cpu", cpu,
		"-m", fmt.Sprint(guest.memory >> 20), "-smp", fmt.Sprint(guest.processors),
		"-kernel", ownFD(kernelFD), "-initrd", ownFD(initrdFD), "-append", settings, "-serial", "stdio",
		"-chardev", fmt.Sprint("socket,id=channel,fd=", sandbox.ChannelFD),
		"-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=channel,nr=1",
	}
	export := func(name string, writes bool) {
		args = append(args,
			"-fsdev", fmt.Sprintf("local,id=%s,path=%s,security_model=none,multidevs=remap,readonly=%t", name[1:], exportDir+name, !writes),
			"-device", fmt.Sprintf("virtio-9p-device,fsdev=%s,mount_tag=%s", name[1:], name))
	}
	if export(wire.SystemExport, false); shown.hasVolumes {
		export(wire.VolumesExport, shown.writes)
	}
	return args
}

// stop ends QEMU, and reports whether it had passed the ceiling on its memory.
func (m *monitor) stop() (isOutOfMemory bool) {
	m.qemu.Kill(sandbox.Canceled)
	<-m.ended
	return m.outcome.End == sandbox.OutOfMemory
}

func (m *monitor) process() sandbox.Process { return m.qemu }

func (m *monitor) close() {
	m.stop()
	m.Close()
}
