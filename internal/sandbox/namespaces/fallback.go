package namespaces

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/cgroup"
	"github.com/gojail/gojail/internal/sysfile"
)

// watchesProc reports whether the supervisor has to count memory or CPU time itself.
func (j *jail) watchesProc() bool {
	return !j.group.Has(cgroup.Memory) || !j.group.Has(cgroup.Accounting)
}

// sampleProc records what the jail's processes use now, and returns their memory.
func (j *jail) sampleProc() (memory int64) {
	pids := numberedEntries(j.procFD, ".")
	const everyNth = 5 // looking at each descriptor is the dearest part
	if j.samples++; j.samples%everyNth == 0 {
		j.anonymousFiles = j.anonymousFileBytes(pids)
	}
	memory = j.memoryOf(pids, "status", "RssAnon:", "RssShmem:")
	if memory > j.limits.Memory {
		// Slower, but does not count a page again for each fork that shares it.
		memory = j.memoryOf(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:")
	}
	var cpu time.Duration
	for _, pid := range pids {
		stat, _ := sysfile.Read(j.procFD, pid+"/stat")
		cpu += cpuTime(stat)
	}
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.sampled.CPU, j.sampled.PeakMemory = max(j.sampled.CPU, cpu), max(j.sampled.PeakMemory, memory)
	return memory
}

func numberedEntries(dir int, name string) (numbers []string) {
	_ = sysfile.EachName(dir, name, func(entry []byte) {
		if '0' <= entry[0] && entry[0] <= '9' {
			numbers = append(numbers, string(entry))
		}
	})
	return numbers
}

func (j *jail) memoryOf(pids []string, file, privateKey, sharedKey string) int64 {
	var private, shared, stored int64
	for _, pid := range pids {
		if pid == "1" {
			continue
		}
		content, _ := sysfile.Read(j.procFD, pid+"/"+file)
		if !strings.Contains(content, privateKey) { // the main thread has exited; others may not have
			for _, thread := range numberedEntries(j.procFD, pid+"/task") {
				if content, _ = sysfile.Read(j.procFD, pid+"/task/"+thread+"/"+file); strings.Contains(content, privateKey) {
					break
				}
			}
		}
		private += sysfile.Number(content, privateKey) << 10
		shared += sysfile.Number(content, sharedKey) << 10
	}
	for _, dir := range j.handles.Scratch {
		var fs unix.Statfs_t
		if unix.Fstatfs(dir, &fs) == nil {
			stored += int64(fs.Blocks-fs.Bfree) * fs.Bsize
		}
	}
	return private + max(shared, stored+j.anonymousFiles) // a mapped file is in both
}

// anonymousFileBytes adds up the memfds that the processes have open.
func (j *jail) anonymousFileBytes(pids []string) (total int64) {
	const name = "/memfd:"
	counted := map[uint64]bool{}
	for _, pid := range pids {
		for _, fd := range numberedEntries(j.procFD, pid+"/fd") {
			var target [len(name)]byte
			var stat unix.Stat_t
			_, _ = unix.Readlinkat(j.procFD, pid+"/fd/"+fd, target[:])
			if string(target[:]) == name && unix.Fstatat(j.procFD, pid+"/fd/"+fd, &stat, 0) == nil && !counted[stat.Ino] {
				counted[stat.Ino], total = true, total+stat.Blocks*512
			}
		}
	}
	return total
}

// cpuTime adds up utime, stime, cutime and cstime in /proc/PID/stat.
func cpuTime(stat string) (total time.Duration) {
	const tick, first, count = 10 * time.Millisecond, 11, 4
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]) // the name may hold anything
	if len(fields) < first+count {
		return 0
	}
	for _, field := range fields[first : first+count] {
		ticks, _ := strconv.ParseInt(field, 10, 64)
		total += time.Duration(ticks) * tick
	}
	return total
}
