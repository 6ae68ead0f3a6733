// Package early sorts before gojail's packages, so Go initialises it as early as it can.
package early

import "syscall"

func init() {
	if syscall.Getpid() == 1 && len(syscall.Environ()) == 0 { // a guest's init has variables, and may run this
		syscall.Exit(99)
	}
}
