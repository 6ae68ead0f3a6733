package pid1

const (
	sysRead         = 0
	sysWrite        = 1
	sysClose        = 3
	sysMmap         = 9
	sysSigaction    = 13
	sysSigprocmask  = 14
	sysNanosleep    = 35
	sysGetpid       = 39
	sysRecvmsg      = 47
	sysWaitid       = 247
	sysClone        = 56
	sysWait4        = 61
	sysKill         = 62
	sysGetrusage    = 98
	sysPrctl        = 157
	sysClockGettime = 228
	sysExitGroup    = 231
	sysOpenat       = 257
	sysPpoll        = 271
	sysUnshare      = 272
	sysFcntl        = 72
	sysDup3         = 292
	sysSocketpair   = 53
	sysSetaffinity  = 203
	sysGetaffinity  = 204
	sysPrlimit      = 302
	sysSeek         = 8
	sysGetcpu       = 309
	sysSocket       = 41
	sysSendmsg      = 46
)
