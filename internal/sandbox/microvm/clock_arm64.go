//go:build !lean

package microvm

// counterKHz is never called: New refuses this architecture.
func counterKHz() int64 { return 0 }
