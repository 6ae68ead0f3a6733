package main

// no_new_privs and the user, PID, mount, network and UTS namespaces are not here: no jail
// starts without one of them. Where the warm route is left out, no job starts warm without the wall,
// or the template's box gives it a second time.
func mutations() []mutation {
	const (
		walls     = "internal/sandbox/walls/walls.go"
		resources = "internal/sandbox/walls/resources.go"
		build     = "internal/sandbox/namespaces/build.go"
		initWalls = "internal/sandbox/namespaces/init.go"
		wait      = "internal/sandbox/namespaces/wait.go"
		sources   = "internal/sandbox/namespaces/sources.go"
		spawn     = "internal/sandbox/namespaces/spawn.go"
		session   = "internal/sandbox/namespaces/session.go"
		takeover  = "internal/sandbox/pid1/takeover.go"
		reap      = "internal/sandbox/pid1/reap.go"
		cgroup    = "internal/sandbox/cgroup/group.go"
		mounts    = "internal/sandbox/mounts/builder.go"
		layout    = "rootfs/madeup.go"
		template  = "internal/plan/template.go"
		planner   = "internal/plan/planner.go"
	)
	return []mutation{
		replace("IPC namespace", "TestWallNamespaces", "internal/sandbox/pid1/wire.go",
			" | 0x08000000", "").on(cold, shipped),
		without("cgroup namespace", "TestWallNamespaces", initWalls, "s.Call(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP"),
		without("own host name", "TestWallIdentity", build, "s.Call(unix.SYS_SETHOSTNAME"),
		without("own session", "TestWallProcesses", build, "s.Call(unix.SYS_SETSID").on(cold, shipped),
		without("own process group", "TestWallInitIsOutOfReach", walls, "s.Call(unix.SYS_SETPGID"),
		replace("not the host's root", "TestJailIsNeverTheHostsRoot", spawn,
			"User{UID: nobody, GID: nobody,", "User{UID: 0, GID: 0,"),
		without("no supplementary groups", "TestJailIsNeverTheHostsRoot", build, "s.Call(unix.SYS_SETGROUPS"),
		replace("empty bounding set", "TestWallPrivileges", walls, "s.Call(pid1.DropBounds, kept)", "_ = kept"),
		without("program's capabilities", "TestWallPrivileges", walls, "p.dropCapabilities() //").on(cold, warm), // a forked init has no ambient ones, so execve clears them
		without("init's capabilities", "TestWallInitIsOutOfReach", initWalls, "walls.SetCapabilities(s"),
		without("init is not dumpable", "TestOrdinaryUsersInitIsOutOfReach", initWalls,
			"s.Call(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE"),
		without("init's filter", "TestWallInitIsOutOfReach", initWalls,
			"s.Call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,"),
		without("init's other threads", "TestWallInitIsOutOfReach", takeover, "\tendOtherThreads()").on(cold),
		without("default signal actions", "TestCallersAttributesAreNotInherited", takeover,
			"setAction(signal, 0)").on(cold, shipped),
		replace("init's empty environment", "TestWallInitKeepsNothingOfTheCallers", spawn,
			"&syscall.ProcAttr{", "&syscall.ProcAttr{Env: os.Environ(),").on(cold),
		without("forked init's arguments", "TestWallInitKeepsNothingOfTheCallers", "internal/sandbox/pid1/early.go",
			"\twipeArguments()").on(shipped),
		replace("clean environment", "TestWallEnvironment", "internal/plan/environment.go",
			"env := make([]string, 0, 16)", "env := os.Environ()"),
		without("set-up's descriptors", "TestWallDescriptors", walls, "s.CloseAllBut(kept...)").on(cold, shipped),
		without("control socket", "TestWallDescriptors", walls,
			"s.Call(unix.SYS_FCNTL, pid1.Control").on(cold, shipped),
		replace("warm job's descriptors", "TestWallDescriptors", "internal/pool/pyhost/template.py",
			"syscall(SYS_CLOSE_RANGE, CONTROL, 2**31 - 1, 0, 0, 0, 0) != 0", "False").on(warm),
		replace("template's other children", "TestWallSiblingsAreReapedAndEnded", "internal/pool/pyhost/template.py",
			"os.wait4(-1,", "os.wait4(min(inits, default=-1),").on(warm),
		replace("no mount in the template", "TestTheTemplateCannotMountAndItsForkHandlersRunBehindTheWalls", template,
			`"setns", "unshare"`, `"setns", "unshare", "mount"`).once(),
		replace("seccomp filter", "TestWallSystemCalls", walls, "if !p.Plan.Profile {", "if false {"),
		replace("seccomp profile", "TestProfileReplacesTheAllowlist", walls, "if p.Plan.Profile {", "if false {"),
		replace("no setuid files", "TestWallNoSetuidOnTheHost", planner,
			"NoSetID: p.HasVolume(ReadWrite)", "NoSetID: false"),
		without("resource limits", "TestWallResourceLimits", walls, "p.limitResources()"),
		without("caller's priority", "TestCallersAttributesAreNotInherited", build, "walls.DropCallersStanding(s)"),
		without("host's root detached", "TestWallHostFilesAreHidden", "internal/sandbox/mounts/mounts.go",
			`s.Call(unix.SYS_UMOUNT2, "."`).on(cold, shipped),
		replace("read-only root", "TestWallRootIsReadOnly", mounts, "all = unix.MOUNT_ATTR_RDONLY | ", "all = "),
		replace("read-only volumes", "TestWallReadOnlyVolume", mounts,
			"if m.Writable {\n\t\tb.unseal(mount", "if true {\n\t\tb.unseal(mount"),
		replace("recursive sealing", "TestVolumeSubmounts", mounts,
			"unix.AT_RECURSIVE,", "0,"),
		replace("nosuid", "TestWallMountFlags", mounts, "unix.MOUNT_ATTR_NOSUID | ", ""),
		replace("nodev", "TestWallMountFlags", mounts, " | unix.MOUNT_ATTR_NODEV\n", "\n"),
		replace("private propagation", "TestMountsDoNotPropagate", sources,
			"Propagation: unix.MS_PRIVATE", "").on(cold, shipped),
		without("masks in /proc", "TestWallKernelFilesAreHidden", layout, "{Kind: Mask,"),
		replace("few terminals", "TestWallTerminalsAreFew", mounts, ",max=64", ""),
		replace("no link to a mount point", "TestMountPointIsNotReachedThroughALink", mounts,
			"unix.RESOLVE_BENEATH|unix.RESOLVE_NO_SYMLINKS", "0").once(),
		replace("no link to a source", "TestVolumeSourceIsNotFollowedLater", "internal/sysfile/sysfile.go",
			"unix.RESOLVE_NO_SYMLINKS", "0").once(),
		replace("no link out of /tmp/out", "TestOutputReplacedByALink", "internal/sandbox/harvest/entry.go",
			"unix.O_NOFOLLOW | unix.O_CLOEXEC,\n\t\tResolve:", "unix.O_CLOEXEC, //"),
		replace("audit log out of reach", "TestAuditLogIsOutOfReach", "internal/oversight/overseer.go",
			"plan.Holds(m.Source, o.LogPath)", "false").once(),
		replace("skeletons out of reach", "TestWallSkeletonsAreOutOfReach", "internal/plan/mounts.go",
			"guards...)", "guards[:0]...)").on(cold, shipped),
		replace("policy on runs", "TestPolicyDecidesOnTheRun", "internal/oversight/record.go",
			"!decision.Allow {", "false {").once(),
		replace("tmpfs size", "TestLimitTmpfs", mounts, `"size", strconv.FormatInt(size, 10)`, `"size", "1g"`),
		replace("tmpfs file count", "TestLimitTmpfsFileCount", mounts, "size/bytesPerInode+spareInodes", "size"),
		replace("memory limit", "TestLimitMemory", cgroup, "limits.Memory != g.limits.Memory", "false"),
		replace("pids limit", "TestLimitPids", cgroup, "limits.Pids != g.limits.Pids", "false"),
		replace("CPU bandwidth", "TestLimitCPUBandwidth", cgroup, "limits.CPUs != g.limits.CPUs", "false"),
		replace("CPU time", "TestLimitCPUTime", "internal/sandbox/watch.go", "limits.CPUTime > 0", "false"),
		replace("fallback for memory", "TestWithoutCgroups", wait,
			"!p.group.Has(cgroup.Memory)", "p.group.Has(cgroup.Memory)"),
		without("fallback for pids", "TestWithoutCgroups", walls, "lowerLimit(s, unix.RLIMIT_NPROC"),
		replace("init's deadline", "TestDeadlineHoldsWhileTheSupervisorIsStopped", walls,
			"p.Deadline, program.Limits.Timeout)", "p.Deadline, 0)"),
		replace("death with the supervisor", "TestKilledSupervisorLeavesNothing", reap,
			"watched[0].fd = Control", "watched[0].fd = -1").on(cold, shipped),
		without("killing what is left", "TestWallNothingOutlivesTheProgram", reap, "call(sysKill, everyone, sigKill"),
		without("open files", "TestWallResourceLimits", walls, "p.limitOpenFiles()"),
		without("share of quotas", "TestWallShareOfQuotas", walls, "p.shareQuotas()"),
		replace("share of inotify", "TestWallShareOfInotify", resources, "/share, 1)", ", 1)"),
		replace("own stack limit", "TestCallersLimitsAreNotInherited", resources,
			"p.Stack.Soft != 0", "p.Stack.Soft == 1"),
		without("own personality", "TestCallersLimitsAreNotInherited", resources, "s.Call(unix.SYS_PERSONALITY"),
		replace("sockets counted", "TestLimitMemoryInSockets", "internal/sandbox/cgroup/sockets.go",
			"memory.kmem.tcp.limit_in_bytes", "none"),
		replace("sockets watched", "TestLimitMemoryInSockets", wait, "p.group.CountsSocketsApart()", "false"),
		replace("no volume in the template", "TestOnlyTrustedCodeRunsInTheTemplate", template,
			"return volume.Target == m.Target", "return false").once(),
		replace("no other file in the template", "TestOnlyTrustedCodeRunsInTheTemplate", template,
			"!p.preloads(moduleOf(file.Path))", "false").once(),
		replace("no tree in the template", "TestATreesPythonIsNoTemplate", "internal/pool/pool.go",
			" && p.planner.PythonIsTheHosts()", "").once(),
		without("step's deadline", "TestStepsTimeoutHoldsWhileTheSupervisorIsStopped", reap,
			"call(sysKill, everyone, sigStop").once(),
		replace("limits of a whole session", "TestWorkspaceLimitsBoundAllStepsTogether", session,
			"cgroups.Create(limits)", "cgroups.Create(cgroup.Limits{})").once(),
		replace("written files count", "TestWorkspaceOutlivesAFullMemory", session,
			"s == nil || !s.group.Has(cgroup.Memory)", "true").once(),
		replace("files with the jail's rights", "TestWorkspaceLendsNoneOfRootsRights", "internal/sandbox/harvest/owner.go",
			"if o == nil {", "if true {").once(),
		replace("no link out of a session", "TestWorkspaceLinksNeverLeadToTheHost", "internal/sandbox/harvest/entry.go",
			"unix.O_NOFOLLOW | unix.O_CLOEXEC,\n\t\tResolve:", "unix.O_CLOEXEC, //").once(),
		replace("no .git in a patch", "TestWorkspacePatchLeavesGitAloneAndIsBounded", "internal/sandbox/harvest/patch.go",
			`path.Base(name), ".git"`, `path.Base(name), ""`).once(),
		replace("output limit", "TestLimitOutput", "internal/run/streams.go", "transcript.Length > limit", "false"),
	}
}
