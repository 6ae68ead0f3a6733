package namespaces

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// memory is what some processes hold, as far as /proc tells.
type memory struct{ private, shared, anonymousFiles int64 }

// total adds the bytes in tmpfs files. A mapped file is in shared too.
func (m memory) total(files int64) int64 { return m.private + max(m.shared, files+m.anonymousFiles) }

// sampleProc records what the jail's processes use now, and returns their memory.
func (p *process) sampleProc() int64 {
	p.box.mutex.Lock()
	defer p.box.mutex.Unlock()
	files := p.box.scratch.Bytes()
	total := p.sample(numberedEntries(p.box.procFD, "."), p.limits.Memory-files).total(files)
	p.sampled.PeakMemory = max(p.sampled.PeakMemory, total)
	return total
}

// sample records the CPU time of a process and its descendants. Their memory may be overstated, up to room.
func (p *process) sample(pids []string, room int64) memory {
	const everyNth = 5 // looking at each descriptor is the dearest part
	p.samples++
	if p.samples%everyNth == 0 {
		p.anonymousFiles = p.anonymousFileBytes(pids)
	}
	m := p.memoryOf(pids, "status", "RssAnon:", "RssShmem:")
	if m.total(0) > room {
		// Slower, but does not count a page again for each fork that shares it.
		m = p.memoryOf(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:")
	}
	var cpu time.Duration
	for _, pid := range pids {
		stat, _ := sysfile.Read(p.box.procFD, pid+"/stat")
		cpu += cpuTime(stat)
	}
	p.sampled.CPU = max(p.sampled.CPU, cpu)
	return m
}

func numberedEntries(dir int, name string) (numbers []string) {
	_ = sysfile.EachName(dir, name, func(entry []byte) {
		if '0' <= entry[0] && entry[0] <= '9' {
			numbers = append(numbers, string(entry))
		}
	})
	return numbers
}

func (p *process) memoryOf(pids []string, file, privateKey, sharedKey string) memory {
	var private, shared int64
	for _, pid := range pids {
		if pid == "1" {
			continue
		}
		content, _ := sysfile.Read(p.box.procFD, pid+"/"+file)
		if !strings.Contains(content, privateKey) { // the main thread has exited; others may not have
			for _, thread := range numberedEntries(p.box.procFD, pid+"/task") {
				content, _ = sysfile.Read(p.box.procFD, pid+"/task/"+thread+"/"+file)
				if strings.Contains(content, privateKey) {
					break
				}
			}
		}
		private += sysfile.Number(content, privateKey) << 10
		shared += sysfile.Number(content, sharedKey) << 10
	}
	return memory{private, shared, p.anonymousFiles}
}

// anonymousFileBytes adds up the memfds that the processes have open.
func (p *process) anonymousFileBytes(pids []string) (total int64) {
	const name = "/memfd:"
	counted := map[uint64]bool{}
	for _, pid := range pids {
		for _, fd := range numberedEntries(p.box.procFD, pid+"/fd") {
			var target [len(name)]byte
			var stat unix.Stat_t
			_, _ = unix.Readlinkat(p.box.procFD, pid+"/fd/"+fd, target[:])
			if string(target[:]) != name {
				continue
			}
			if err := unix.Fstatat(p.box.procFD, pid+"/fd/"+fd, &stat, 0); err == nil && !counted[stat.Ino] {
				counted[stat.Ino], total = true, total+stat.Blocks*512
			}
		}
	}
	return total
}

// cpuTime adds up utime, stime, cutime and cstime in /proc/PID/stat.
func cpuTime(stat string) (total time.Duration) {
	const tick, first, count = 10 * time.Millisecond, 11, 4
	fields := statFields(stat)
	if len(fields) < first+count {
		return 0
	}
	for _, field := range fields[first : first+count] {
		ticks, _ := strconv.ParseInt(field, 10, 64)
		total += time.Duration(ticks) * tick
	}
	return total
}

// statFields are those after the name, which may hold anything.
func statFields(stat string) []string {
	return strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
}
