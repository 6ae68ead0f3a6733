package rootfs

import (
	"slices"
	"strconv"
)

// Programs size their pools and heaps by these files, and would run into the limits if they saw the host's.

// SizesDir has most of them.
const SizesDir = cgroupDir

const (
	cgroupDir  = "/sys/fs/cgroup"
	memoryInfo = cgroupDir + "/.meminfo" // covers the kernel's
	cpuDir     = "/sys/devices/system/cpu"
	cpuPeriod  = 100_000 // in microseconds
)

// Sizes returns the files that state a limit on memory, in bytes, and one on CPU bandwidth.
func Sizes(memory int64, bandwidth float64) []Mount {
	quota, total := strconv.Itoa(int(bandwidth*cpuPeriod+0.5)), strconv.FormatInt(memory>>10, 10)+" kB\n"
	return []Mount{
		{Kind: File, Target: cgroupDir + "/memory.max", Source: strconv.FormatInt(memory, 10) + "\n"},
		{Kind: File, Target: cgroupDir + "/cpu.max", Source: quota + " 100000\n"},
		{Kind: File, Target: cgroupDir + "/cpu.cfs_quota_us", Source: quota + "\n"},
		{Kind: File, Target: memoryInfo, Source: "MemTotal:       " + total + "MemFree:        " + total +
			"MemAvailable:   " + total + "Buffers:        0 kB\nCached:         0 kB\nSwapCached:     0 kB\n" +
			"Active:         0 kB\nInactive:       0 kB\nSwapTotal:      0 kB\nSwapFree:       0 kB\n" +
			"Shmem:          0 kB\nSReclaimable:   0 kB\n"},
	}
}

// appendSizes has the files of both versions of cgroups: programs choose by /proc/self/cgroup, which is the kernel's.
func appendSizes(mounts []Mount, o Options) []Mount {
	const mostCores = 256
	if o.CPUs > 0 {
		mounts = append(mounts, Mount{Kind: File, Target: cpuDir + "/online", Source: "0-" + strconv.Itoa(o.CPUs-1) + "\n"})
	}
	for cpu := range min(o.CPUs, mostCores) {
		number := strconv.Itoa(cpu)
		mounts = append(mounts,
			Mount{Kind: File, Target: cpuDir + "/cpu" + number + "/topology/core_cpus_list", Source: number + "\n"})
	}
	if o.Memory == 0 {
		return mounts
	}
	return append(append(mounts, Sizes(o.Memory, o.Bandwidth)...),
		Mount{Kind: File, Target: cgroupDir + "/cgroup.controllers", Source: "cpu memory\n"},
		Mount{Kind: File, Target: cgroupDir + "/cpu.weight", Source: "100\n"},
		Mount{Kind: File, Target: cgroupDir + "/cpu.cfs_period_us", Source: "100000\n"},
		Mount{Kind: Link, Target: cgroupDir + "/memory.limit_in_bytes", Source: "memory.max"},
		Mount{Kind: Link, Target: cgroupDir + "/memory.soft_limit_in_bytes", Source: "memory.max"},
		Mount{Kind: Link, Target: cgroupDir + "/memory.high", Source: "memory.max"},
		Mount{Kind: Link, Target: cgroupDir + "/memory", Source: "."},
		Mount{Kind: Link, Target: cgroupDir + "/cpu", Source: "."},
		Mount{Kind: Link, Target: cgroupDir + "/cpu,cpuacct", Source: "."},
	)
}

// hasOwnSizes is false if the user has mounted something in their place.
func (l *Layout) hasOwnSizes() bool {
	isOurs := func(m Mount) bool { return m.Kind == File && m.Target == memoryInfo }
	return l.Parent(memoryInfo) == nil && slices.ContainsFunc(l.Mounts, isOurs)
}

// Resizable returns the layout with its Sizes in a tmpfs, where the supervisor can rewrite them and the jail cannot.
func (l *Layout) Resizable() (_ Layout, isPossible bool) {
	resizable := Layout{Tree: l.Tree, Mounts: append(slices.Clone(l.Mounts), Mount{Kind: Tmpfs, Target: cgroupDir, Size: 1 << 20})}
	resizable.sort()
	return resizable, l.hasOwnSizes()
}
