package pid1

// The linker's -E flag picks an entry point, and so what happens before the Go runtime starts.
// With each, a jail's init takes over at once.
const (
	embedder    = iota // _rt0_gojail: the arguments are another program's, and are not read
	fullCommand        // _rt0_gojail_full: a run forks its init early
	leanCommand        // _rt0_gojail_lean: the same, and it can hand over to the full build that it carries
)

// The entry point sets these.
var (
	entryPoint   uint8
	initialStack uintptr // argc, argv, 0, envp, 0
)

// GuestName is the argv[0] of a microVM's init.
const GuestName = "/gojail-guest"

// SkipsRuntime reports whether this binary has such an entry point, so that its inits never have a second thread.
func SkipsRuntime() bool { return initialStack != 0 }

//go:nosplit
//go:norace
func beforeRuntime() {
	takeOver()
	switch {
	case entryPoint == embedder || word(0) == 0:
	case entryPoint == leanCommand && handedOver():
		mapCarried()
	case entryPoint == leanCommand && (hasFlag("--allow-host") || hasFlag("--policy")):
		mapCarried() // a short cut: the lean build would only start, read its flags and hand over
	case entryPoint == leanCommand && equals(word(0), GuestName):
		mapCarried()
	case willRunJail():
		if !hasFlag("--keep-warm") && !hasFlag("--session") && !isOn(KeepWarmVariable+"=") {
			startEarly()
		}
		quietenRuntime()
	case word(1) != 0 && equals(word(1), "version"): // by which `gojail bench` times a process's own start
		quietenRuntime()
	}
}

// willRunJail recognises `gojail eval`, and `gojail [run] [flags] -- COMMAND`.
//
//go:nosplit
//go:norace
func willRunJail() bool {
	if word(1) == 0 {
		return false
	}
	if hasPrefix(word(1), "-") || equals(word(1), "run") {
		return word(endOfFlags()) != 0
	}
	return equals(word(1), "eval")
}

// hasFlag may take a flag's value for a flag, which costs only time.
//
//go:nosplit
//go:norace
func hasFlag(prefix string) bool {
	for n := endOfFlags() - 1; n > 0; n-- {
		if hasPrefix(word(n), prefix) {
			return true
		}
	}
	return false
}

// KeepWarmVariable stands for --keep-warm, with which a run seldom needs an init of its own.
const KeepWarmVariable = "GOJAIL_KEEP_WARM"

// isOn reports whether a variable has another value than "", 0 and off.
//
//go:nosplit
//go:norace
//go:nocheckptr
func isOn(prefix string) bool {
	for n := *(*uintptr)(pointer(initialStack)) + 1; word(n) != 0; n++ {
		if hasPrefix(word(n), prefix) {
			value := word(n) + uintptr(len(prefix))
			return *at(value) != 0 && !equals(value, "0") && !equals(value, "off")
		}
	}
	return false
}

// endOfFlags returns the index of the first "--", or else argc.
//
//go:nosplit
//go:norace
func endOfFlags() uintptr {
	n := uintptr(1)
	for word(n) != 0 && !equals(word(n), "--") {
		n++
	}
	return n
}

// word returns the nth word after argc.
//
//go:nosplit
//go:norace
//go:nocheckptr
func word(n uintptr) uintptr { return *(*uintptr)(pointer(initialStack + 8 + 8*n)) }

//go:nosplit
//go:norace
//go:nocheckptr
func at(address uintptr) *byte { return (*byte)(pointer(address)) }

//go:nosplit
//go:norace
func hasPrefix(text uintptr, prefix string) bool {
	for i := 0; i < len(prefix); i++ {
		if *at(text + uintptr(i)) != prefix[i] {
			return false
		}
	}
	return true
}

//go:nosplit
//go:norace
func equals(text uintptr, want string) bool {
	return hasPrefix(text, want) && *at(text + uintptr(len(want))) == 0
}
