// Command carry joins the two builds of gojail into one file, as pid1.Trailer describes.
//
//	go run ./tools/carry LEAN FULL OUTPUT
package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// pageSize is the largest that a kernel may have, on arm64.
const pageSize = 64 << 10

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "carry:", err)
		os.Exit(1)
	}
}

func run(paths []string) error {
	if len(paths) != 3 {
		return errors.New("usage: carry LEAN FULL OUTPUT")
	}
	lean, leanErr := os.ReadFile(paths[0])
	full, fullErr := os.ReadFile(paths[1])
	if err := errors.Join(leanErr, fullErr); err != nil {
		return err
	}
	joined, err := join(lean, full)
	if err != nil {
		return err
	}
	// A gojail that is running keeps the file that it was started from.
	if err := writeInPieces(paths[2]+".new", joined); err != nil {
		return err
	}
	return os.Rename(paths[2]+".new", paths[2])
}

// writeInPieces leaves the page cache as installing would. One write would fill it with huge
// folios, and a third more of the file would be resident in each run.
func writeInPieces(name string, content []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o777)
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(content, pageSize) {
		if _, err := file.Write(piece); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	return file.Close()
}

func join(lean, full []byte) ([]byte, error) {
	_, own, leanErr := segments(lean)
	entry, carried, fullErr := segments(full)
	if err := errors.Join(leanErr, fullErr); err != nil {
		return nil, err
	}
	trailer := pid1.Trailer{Entry: entry, Magic: pid1.TrailerMagic}
	joined, taken := pad(lean), own[len(own)-1].Vaddr+own[len(own)-1].Memsz
	for i, segment := range carried {
		if segment.Vaddr < taken || segment.Vaddr%pageSize != 0 {
			return nil, fmt.Errorf("the full build has a segment at %#x: link it past %#x with -T, and with -R %#x",
				segment.Vaddr, taken, pageSize)
		}
		taken = segment.Vaddr + segment.Memsz
		trailer.Segments[i] = pid1.Segment{
			Address: segment.Vaddr, Size: wholePages(segment.Memsz), Protection: protection(segment.Flags),
			Offset: uint64(len(joined)), FileSize: wholePages(segment.Filesz),
		}
		joined = pad(append(joined, full[segment.Off:][:segment.Filesz]...))
	}
	return binary.Append(joined, binary.LittleEndian, trailer)
}

// segments returns what the kernel would load, in the order of their addresses.
func segments(program []byte) (entry uint64, loads []*elf.Prog, err error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return 0, nil, err
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			loads = append(loads, segment)
		}
	}
	if file.Type != elf.ET_EXEC || file.Section(".interp") != nil || len(loads) != len(pid1.Trailer{}.Segments) {
		return 0, nil, errors.New("both must be static Go programs: build with CGO_ENABLED=0, and no -buildmode or -race")
	}
	return file.Entry, loads, nil
}

func protection(flags elf.ProgFlag) uint64 {
	switch {
	case flags&elf.PF_X != 0:
		return unix.PROT_READ | unix.PROT_EXEC
	case flags&elf.PF_W != 0:
		return unix.PROT_READ | unix.PROT_WRITE
	}
	return unix.PROT_READ
}

func wholePages(size uint64) uint64 { return (size + pageSize - 1) &^ (pageSize - 1) }

func pad(file []byte) []byte { return append(file, make([]byte, -len(file)&(pageSize-1))...) }
