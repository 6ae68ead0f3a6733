package pid1

const sysWaitid = 247
