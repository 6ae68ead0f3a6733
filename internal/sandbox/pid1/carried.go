package pid1

import "unsafe"

// The lean build's file goes on with the segments of the full build, which is linked at other
// addresses, and ends with a Trailer. To hand over, the entry point maps those segments and jumps
// to them, with the stack as the kernel made it. So nothing is copied, the code is from the very
// file that is running, and /proc/self/exe still starts a lean init.

// HandOverVariable asks for the carried build, if it is the first in the environment. Its value becomes
// the name of the process.
const HandOverVariable = "GOJAIL_HANDED_OVER"

// A Trailer says how to map the carried build. tools/carry writes it.
type Trailer struct {
	Segments [3]Segment // text, constants and data
	Entry    uint64
	Magic    uint64
}

// TrailerMagic reads "gojail:1".
const TrailerMagic = 0x313a6c69616a6f67

// A Segment is in whole pages. What lies past its FileSize is zero.
type Segment struct{ Address, Size, Offset, FileSize, Protection uint64 }

var (
	trailer      Trailer
	carriedEntry uintptr // if not 0, the entry point jumps there
	carriedErrno uintptr
)

const eNoExec = 8

// HandOverErrno is 0 unless this process knows that it cannot hand over: ENOEXEC if it carries nothing.
func HandOverErrno() uintptr {
	if entryPoint != leanCommand {
		return eNoExec
	}
	return carriedErrno
}

// handedOver looks for HandOverVariable, and takes the name in it.
//
//go:nosplit
//go:norace
//go:nocheckptr
func handedOver() bool {
	const setName, prefix = 15, HandOverVariable + "="
	argc := *(*uintptr)(pointer(initialStack))
	first := word(argc + 1)
	if first == 0 || !hasPrefix(first, prefix) {
		return false
	}
	call(sysPrctl, setName, first+uintptr(len(prefix)), 0, 0, 0, 0)
	return true
}

//go:nosplit
//go:norace
//go:nocheckptr
func mapCarried() {
	self := call(sysOpenat, atFDCWD, uintptr(unsafe.Pointer(unsafe.StringData("/proc/self/exe\x00"))), 0, 0, 0, 0)
	if self < 0 {
		carriedErrno = uintptr(-self)
		return
	}
	carriedErrno = readTrailer(uintptr(self))
	for i := 0; i < len(trailer.Segments) && carriedErrno == 0; i++ {
		carriedErrno = mapSegment(uintptr(self), &trailer.Segments[i])
	}
	call(sysClose, uintptr(self), 0, 0, 0, 0, 0)
	if carriedErrno == 0 {
		carriedEntry = uintptr(trailer.Entry)
	}
}

//go:nosplit
//go:norace
//go:nocheckptr
func readTrailer(file uintptr) (errno uintptr) {
	const fromEnd = 2
	size := unsafe.Sizeof(trailer)
	call(sysSeek, file, -size, fromEnd, 0, 0, 0) // if it fails, the magic is wrong
	if result := call(sysRead, file, uintptr(unsafe.Pointer(&trailer)), size, 0, 0, 0); result < 0 {
		return uintptr(-result)
	}
	if trailer.Magic != TrailerMagic {
		return eNoExec
	}
	return 0
}

//go:nosplit
//go:norace
func mapSegment(file uintptr, s *Segment) (errno uintptr) {
	const private, anonymous, fixedNoReplace = 0x2, 0x20, 0x100000
	start, protection := uintptr(s.Address), uintptr(s.Protection)
	stored, zeroed := uintptr(s.FileSize), uintptr(s.Size-s.FileSize)
	result := call(sysMmap, start, stored, protection, private|fixedNoReplace, file, uintptr(s.Offset))
	if result > 0 && zeroed > 0 {
		result = call(sysMmap, start+stored, zeroed, protection, private|fixedNoReplace|anonymous, ^uintptr(0), 0)
	}
	return uintptr(max(-result, 0))
}
