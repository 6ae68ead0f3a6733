package boot

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

const installKernel = "install a kernel package (on Debian: apt install linux-image-amd64), or name one with --kernel"

// FindKernel returns the real path of the chosen kernel or, if that is empty, of the newest in /boot.
func FindKernel(chosen string) (string, error) {
	if chosen == "" {
		if chosen = newest("/boot"); chosen == "" {
			return "", errors.New("--isolation microvm finds no kernel in /boot: " + installKernel)
		}
	}
	path, err := filepath.Abs(chosen)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if info, _ := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("--isolation microvm cannot boot %s, which is not a regular file: name one such as /boot/vmlinuz-VERSION", chosen)
	}
	if err == nil {
		var file *os.File
		file, err = os.Open(path)
		_ = file.Close() // it may be nil
	}
	switch {
	case errors.Is(err, os.ErrPermission):
		return "", fmt.Errorf("--isolation microvm cannot read its kernel: %w; "+
			"unpack the package (apt download, dpkg -x), and name that copy with --kernel", err)
	case err != nil:
		return "", fmt.Errorf("--isolation microvm cannot read --kernel: %w; name a file such as /boot/vmlinuz-VERSION", err)
	}
	return path, nil
}

func newest(dir string) string {
	digits := regexp.MustCompile(`[0-9]+`)
	version := func(name string) (numbers []int) {
		for _, text := range digits.FindAllString(filepath.Base(name), -1) {
			number, _ := strconv.Atoi(text)
			numbers = append(numbers, number)
		}
		return numbers
	}
	kernels, _ := filepath.Glob(dir + "/vmlinu[xz]-*")
	kernels = slices.DeleteFunc(kernels, regexp.MustCompile(`-0-rescue-`).MatchString)
	return slices.MaxFunc(append(kernels, ""), func(a, b string) int { return cmp.Or(slices.Compare(version(a), version(b)), cmp.Compare(a, b)) })
}

const maxImage = 1 << 30

// readKernel returns the image that QEMU is to boot, and its release as uname gives it.
// A packed one is unpacked if it can be booted so, which a guest would take longer over than over all the rest.
func readKernel(path string) (image []byte, release string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if image, err = io.ReadAll(io.LimitReader(file, maxImage)); err != nil {
		return nil, "", err
	}
	if payload, stated, isPacked := parseBzImage(image); isPacked {
		unpacked, err := decompress(payload)
		switch {
		case errors.Is(err, errUnknownFormat) || err == nil && !bootsDirectly(unpacked):
			return image, stated, nil
		case err != nil:
			return nil, "", fmt.Errorf("%s is damaged (%w): install it again", path, err)
		}
		return unpacked, stated, nil
	}
	banner := regexp.MustCompile(`Linux version ([0-9][^ /\x00]*) \(`).FindSubmatch(image)
	if banner == nil || !bootsDirectly(image) {
		return nil, "", fmt.Errorf("%s is not a Linux kernel for amd64, as a bzImage or a vmlinux with CONFIG_PVH: %s", path, installKernel)
	}
	return image, string(banner[1]), nil
}

// parseBzImage follows the kernel's Documentation/arch/x86/boot.rst.
func parseBzImage(image []byte) (payload []byte, release string, _ bool) {
	const sector, sectorsAt, magicAt, versionAt, offsetAt, lengthAt, sizeField = 512, 0x1f1, 0x202, 0x20e, 0x248, 0x24c, 4
	if len(image) < 1<<17 || string(image[magicAt:magicAt+4]) != "HdrS" {
		return nil, "", false
	}
	number := func(at int) int { return int(binary.LittleEndian.Uint32(image[at:])) }
	start := min((int(image[sectorsAt])+1)*sector+number(offsetAt), len(image))
	payload = image[start:min(start+number(lengthAt), len(image))]
	if !bytes.HasPrefix(payload, []byte(gzipMagic)) { // whose own last field is the size
		payload = payload[:max(len(payload)-sizeField, 0)]
	}
	return payload, string(regexp.MustCompile(`^[^ /\x00]*`).Find(image[sector+number(versionAt)&0xffff:])), true
}

// bootsDirectly looks for the note with the entry point of the PVH protocol.
func bootsDirectly(image []byte) bool {
	const entryNote = "\x12\x00\x00\x00Xen\x00"
	file, err := elf.NewFile(bytes.NewReader(image))
	return err == nil && file.Machine == elf.EM_X86_64 && slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool {
		if p.Type != elf.PT_NOTE {
			return false
		}
		notes, _ := io.ReadAll(p.Open())
		return bytes.Contains(notes, []byte(entryNote))
	})
}

const gzipMagic = "\x1f\x8b"

var errUnknownFormat = errors.New("it is compressed in an unknown way")

func decompress(packed []byte) (_ []byte, err error) {
	var reader io.Reader
	switch source := bytes.NewReader(packed); {
	case len(packed) == 0:
		err = io.ErrUnexpectedEOF
	case bytes.HasPrefix(packed, []byte("\xfd7zXZ")):
		reader, err = xz.NewReader(source, 256<<20)
	case bytes.HasPrefix(packed, []byte(gzipMagic)):
		reader, err = gzip.NewReader(source)
	case bytes.HasPrefix(packed, []byte("\x28\xb5\x2f\xfd")):
		reader, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1)) // which then needs no Close
	default:
		err = errUnknownFormat
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxImage))
}
