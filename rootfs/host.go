package rootfs

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sysfile"
)

// What ordinary programs need from the host, wherever distributions keep it. None of it is
// secret. A final * matches the rest of a name.
var (
	systemDirs = [...]string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}
	etcNames   = [...]string{
		"alternatives", "ld.so.cache", "ld-musl-*", // finding programs and libraries
		"services", "protocols", "mime.types", "os-release",
		"fonts", "matplotlibrc", "java", "java-*", "R",
		"crypto-policies",
	}
	// Certificates are named one by one, because private keys lie beside them.
	etcNested = [...]string{
		"ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates/extracted",
		"pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust", "pki/java",
	}
)

// hostMounts lists the system directories and settings that the host under root has.
func hostMounts(root string) ([]Mount, error) {
	mounts := make([]Mount, 0, 64)
	for _, dir := range systemDirs {
		mounts = appendHostPath(mounts, root, dir)
	}
	err := sysfile.EachName(unix.AT_FDCWD, root+"/etc", func(name []byte) {
		if slices.ContainsFunc(etcNames[:], func(pattern string) bool { return matches(pattern, name) }) {
			mounts = appendHostPath(mounts, root, "/etc/"+string(name))
		}
		// Alpine's terminals are here; other distributions leave it empty.
		if string(name) == "terminfo" && exists(root+"/etc/terminfo/x") {
			mounts = appendHostPath(mounts, root, "/etc/terminfo")
		}
		for _, nested := range etcNested {
			if dir, _, _ := strings.Cut(nested, "/"); dir == string(name) {
				mounts = appendHostPath(mounts, root, "/etc/"+nested)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the host's /etc: %w", err)
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Target, b.Target) })
	return mounts, nil
}

func matches(pattern string, name []byte) bool {
	if prefix, open := strings.CutSuffix(pattern, "*"); open && len(name) > len(prefix) {
		return string(name[:len(prefix)]) == prefix
	}
	return string(name) == pattern
}

// appendHostPath adds name if the host has it. A link stays a link where the jail has its
// target too, which is cheaper than a mount and keeps relative links inside it true.
func appendHostPath(mounts []Mount, root, name string) []Mount {
	var stat unix.Stat_t
	if unix.Lstat(root+name, &stat) != nil {
		return mounts
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		link, _ := os.Readlink(root + name)
		target := path.Clean(link)
		if !path.IsAbs(link) {
			target = path.Join(path.Dir(name), link)
		}
		if isExposed(target) {
			return append(mounts, Mount{Kind: Link, Target: name, Source: link})
		}
		if unix.Stat(root+name, &stat) != nil {
			return mounts
		}
	}
	return append(mounts,
		Mount{Kind: Bind, Target: name, Source: root + name, IsFile: stat.Mode&unix.S_IFMT != unix.S_IFDIR})
}

func isExposed(name string) bool {
	within := func(dir string) bool { return name == dir || Beneath(name, dir) }
	return slices.ContainsFunc(systemDirs[:], within) ||
		slices.ContainsFunc(etcNested[:], func(nested string) bool { return within("/etc/" + nested) })
}
