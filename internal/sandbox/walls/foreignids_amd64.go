package walls

import "golang.org/x/sys/unix"

var olderIDCalls = [...]idCall{{unix.SYS_CHOWN, 1, "ug"}, {unix.SYS_LCHOWN, 1, "ug"}}
