package pid1

const (
	sysOpenat       = 56
	sysClose        = 57
	sysRead         = 63
	sysWrite        = 64
	sysPpoll        = 73
	sysExitGroup    = 94
	sysUnshare      = 97
	sysNanosleep    = 101
	sysClockGettime = 113
	sysKill         = 129
	sysSigaction    = 134
	sysSigprocmask  = 135
	sysGetrusage    = 165
	sysPrctl        = 167
	sysGetpid       = 172
	sysRecvmsg      = 212
	sysWaitid       = 95
	sysClone        = 220
	sysMmap         = 222
	sysWait4        = 260
	sysFcntl        = 25
	sysDup3         = 24
	sysSocketpair   = 199
	sysSetaffinity  = 122
	sysGetaffinity  = 123
	sysPrlimit      = 261
	sysSeek         = 62
	sysGetcpu       = 168
	sysSocket       = 198
	sysSendmsg      = 211
)
