package pid1

const sysWaitid = 95
