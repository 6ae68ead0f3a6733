package main

// no_new_privs and the user, PID, mount, network and UTS namespaces are not here: no jail
// starts without one of them.
func mutations() []mutation {
	const (
		walls, wait, sources = "internal/sandbox/namespaces/walls.go", "internal/sandbox/namespaces/wait.go", "internal/sandbox/namespaces/sources.go"
		mounts, layout       = "rootfs/builder.go", "rootfs/madeup.go"
		resources, trust     = "internal/sandbox/namespaces/resources.go", "jail/trust.go"
		cgroup, planner      = "internal/sandbox/cgroup/group.go", "jail/planner.go"
	)
	without := func(wall, test, file, statement string) mutation { // which must be the rest of its line
		return mutation{wall, test, file, statement, "// "}
	}
	return []mutation{
		{"IPC namespace", "TestWallNamespaces", "internal/sandbox/pid1/wire.go", " | 0x08000000", ""},
		without("cgroup namespace", "TestWallNamespaces", walls, "s.Call(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP"),
		without("own host name", "TestWallIdentity", walls, "s.Call(unix.SYS_SETHOSTNAME"),
		without("own session", "TestWallProcesses", walls, "s.Call(unix.SYS_SETSID"),
		without("own process group", "TestWallInitIsOutOfReach", walls, "s.Call(unix.SYS_SETPGID"),
		{"not the host's root", "TestJailIsNeverTheHostsRoot", "internal/sandbox/namespaces/spawn.go", "User{UID: nobody, GID: nobody,", "User{UID: 0, GID: 0,"},
		without("no supplementary groups", "TestJailIsNeverTheHostsRoot", walls, "s.Call(unix.SYS_SETGROUPS"),
		without("empty bounding set", "TestWallPrivileges", walls, "s.Call(pid1.ClearBoundingSet"),
		without("program's capabilities", "TestWallPrivileges", walls, "j.dropCapabilities() //"),
		{"init's capabilities", "TestWallInitIsOutOfReach", walls, "j.dropCapabilities()\n", "\n"},
		without("init is not dumpable", "TestOrdinaryUsersInitIsOutOfReach", walls, "s.Call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE"),
		without("init's filter", "TestWallInitIsOutOfReach", walls, "s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,"),
		without("init's other threads", "TestWallInitIsOutOfReach", "internal/sandbox/pid1/takeover.go", "\tendOtherThreads()"),
		without("default signal actions", "TestCallersAttributesAreNotInherited", "internal/sandbox/pid1/takeover.go", "setAction(signal, 0)"),
		{"init's empty environment", "TestDeadInitIsNoSuccess", "internal/sandbox/namespaces/spawn.go", "&syscall.ProcAttr{", "&syscall.ProcAttr{Env: os.Environ(),"},
		{"clean environment", "TestWallEnvironment", "jail/environment.go", "env := make([]string, 0, 16)", "env := os.Environ()"},
		without("set-up's descriptors", "TestWallDescriptors", walls, "s.CloseAllBut(0, 1, 2, j.deadline)"),
		without("control socket", "TestWallDescriptors", walls, "s.Call(unix.SYS_FCNTL, pid1.Control"),
		{"seccomp filter", "TestWallSystemCalls", walls, "if !j.plan.Profile {", "if false {"},
		{"seccomp profile", "TestProfileReplacesTheAllowlist", walls, "if j.plan.Profile {", "if false {"},
		{"no setuid files", "TestWallNoSetuidOnTheHost", planner, "NoSetID: p.hasVolume(ReadWrite)", "NoSetID: false"},
		without("resource limits", "TestWallResourceLimits", walls, "j.limitResources()"),
		without("caller's priority", "TestCallersAttributesAreNotInherited", walls, "j.dropCallersStanding()"),
		without("host's root detached", "TestWallHostFilesAreHidden", "rootfs/apply.go", `s.Call(unix.SYS_UMOUNT2, "."`),
		{"read-only root", "TestWallRootIsReadOnly", mounts, "all = unix.MOUNT_ATTR_RDONLY | ", "all = "},
		{"read-only volumes", "TestWallReadOnlyVolume", mounts, "if m.Writable {\n\t\tb.unseal(mount", "if true {\n\t\tb.unseal(mount"},
		{"recursive sealing", "TestVolumeSubmounts", mounts, "unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,", "unix.AT_EMPTY_PATH,"},
		{"nosuid", "TestWallMountFlags", mounts, "unix.MOUNT_ATTR_NOSUID | ", ""},
		{"nodev", "TestWallMountFlags", mounts, " | unix.MOUNT_ATTR_NODEV\n", "\n"},
		{"private propagation", "TestMountsDoNotPropagate", sources, "Propagation: unix.MS_PRIVATE", ""},
		without("masks in /proc", "TestWallKernelFilesAreHidden", layout, "{Kind: Mask,"),
		{"few terminals", "TestWallTerminalsAreFew", mounts, ",max=64", ""},
		{"no link to a mount point", "TestMountPointIsNotReachedThroughALink", mounts, "unix.RESOLVE_BENEATH|unix.RESOLVE_NO_SYMLINKS", "0"},
		{"no link to a source", "TestVolumeSourceIsNotFollowedLater", "internal/sysfile/sysfile.go", "unix.RESOLVE_NO_SYMLINKS", "0"},
		{"no link out of /tmp/out", "TestOutputReplacedByALink", "internal/sandbox/harvest/entry.go", "unix.O_NOFOLLOW | unix.O_CLOEXEC,\n\t\tResolve:", "unix.O_CLOEXEC, //"},
		{"audit log out of reach", "TestAuditLogIsOutOfReach", "jail/overseer.go", "holds(m.Source, o.logPath)", "false"},
		{"policy on runs", "TestPolicyDecidesOnTheRun", "jail/record.go", "!decision.Allow {", "false {"},
		{"tmpfs size", "TestLimitTmpfs", mounts, `"size", strconv.FormatInt(size, 10)`, `"size", "1g"`},
		{"tmpfs file count", "TestLimitTmpfsFileCount", mounts, "size/bytesPerInode+spareInodes", "size"},
		{"memory limit", "TestLimitMemory", cgroup, "limits.Memory != g.limits.Memory", "false"},
		{"pids limit", "TestLimitPids", cgroup, "limits.Pids != g.limits.Pids", "false"},
		{"CPU bandwidth", "TestLimitCPUBandwidth", cgroup, "limits.CPUs != g.limits.CPUs", "false"},
		{"CPU time", "TestLimitCPUTime", wait, "j.limits.CPUTime > 0", "false"},
		{"fallback for memory", "TestWithoutCgroups", wait, "!j.group.Has(cgroup.Memory)", "j.group.Has(cgroup.Memory)"},
		without("fallback for pids", "TestWithoutCgroups", walls, "j.lowerLimit(unix.RLIMIT_NPROC"),
		{"init's deadline", "TestDeadlineHoldsWhileTheSupervisorIsStopped", "internal/sandbox/launch.go", "deadline, p.Limits.Timeout)", "deadline, 0)"},
		{"death with the supervisor", "TestKilledSupervisorLeavesNothing", "internal/sandbox/pid1/reap.go", "watched[0].fd = Control", "watched[0].fd = -1"},
		without("killing what is left", "TestWallNothingOutlivesTheProgram", "internal/sandbox/pid1/reap.go", "call(sysKill, everyone, sigKill"),
		without("open files", "TestWallResourceLimits", walls, "j.limitOpenFiles()"),
		without("share of quotas", "TestWallShareOfQuotas", walls, "j.shareQuotas()"),
		{"share of inotify", "TestWallShareOfInotify", resources, "/share, 1)", ", 1)"},
		{"own stack limit", "TestCallersLimitsAreNotInherited", resources, "min(stack, hard), hard", "min(stack/4, hard), hard"},
		without("own personality", "TestCallersLimitsAreNotInherited", walls, "s.Call(unix.SYS_PERSONALITY"),
		{"sockets counted", "TestLimitMemoryInSockets", "internal/sandbox/cgroup/sockets.go", "memory.kmem.tcp.limit_in_bytes", "none"},
		{"sockets watched", "TestLimitMemoryInSockets", wait, "j.group.CountsSocketsApart()", "false"},
		{"no volume in the template", "TestOnlyTrustedCodeRunsInTheTemplate", trust, "!slices.Contains(targets, m.Target)", "len(targets) >= 0"},
		{"no other file in the template", "TestOnlyTrustedCodeRunsInTheTemplate", trust, "!p.preloads(moduleOf(file.Path))", "false"},
		{"no tree in the template", "TestATreesPythonIsNoTemplate", "jail/pool.go", " && s.pythonIsTheHosts()", ""},
		without("step's deadline", "TestStepsTimeoutHoldsWhileTheSupervisorIsStopped", "internal/sandbox/pid1/reap.go", "call(sysKill, everyone, sigStop"),
		{"output limit", "TestLimitOutput", "jail/streams.go", "transcript.Length > s.maxOutput", "false"},
	}
}
