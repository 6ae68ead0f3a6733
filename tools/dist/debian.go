package main

import (
	"crypto/md5"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const control = `Package: gojail
Version: %s
Architecture: %s
Maintainer: gojail
Installed-Size: %d
Suggests: python3, runsc
Section: admin
Priority: optional
Description: run hostile code in a Linux jail, in milliseconds
 Each run gets fresh namespaces, a read-only root, a seccomp allowlist and
 limits on memory, processes, CPU and time. There is no daemon.
`

// debianPackage follows deb(5).
func (r *release) debianPackage(arch string) ([]byte, error) {
	files := r.files(arch)
	compressed, err := compress(files[manPage])
	if err != nil {
		return nil, err
	}
	// Debian compresses man pages, and has its own place for zsh's completions.
	files[manPage+".gz"], files["share/zsh/vendor-completions/_gojail"] = compressed, files[zshCompletion]
	delete(files, manPage)
	delete(files, zshCompletion)

	installed, sums, kibibytes := tree{}, []byte{}, 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		installed["usr/"+name] = files[name]
		if files[name] != nil { // a link has none
			sums = fmt.Appendf(sums, "%x  usr/%s\n", md5.Sum(files[name]), name)
		}
		kibibytes += (len(files[name]) + 1023) / 1024
	}
	data, err := r.tarball("./", installed)
	if err != nil {
		return nil, err
	}
	fields := fmt.Appendf(nil, control, debianVersion(r.version), arch, kibibytes)
	metadata, err := r.tarball("./", tree{"control": fields, "md5sums": sums})
	if err != nil {
		return nil, err
	}
	deb := r.appendMember([]byte("!<arch>\n"), "debian-binary", []byte("2.0\n"))
	deb = r.appendMember(deb, "control.tar.gz", metadata)
	return r.appendMember(deb, "data.tar.gz", data), nil
}

// debianVersion sorts a pre-release before its release. A hyphen would start a Debian revision.
func debianVersion(version string) string { return strings.ReplaceAll(version, "-", "~") }

// appendMember adds a file to an ar archive, whose members start at even offsets.
func (r *release) appendMember(archive []byte, name string, content []byte) []byte {
	archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", name, r.time.Unix(), 0, 0, "100644", len(content))
	archive = append(archive, content...)
	if len(archive)%2 == 1 {
		archive = append(archive, '\n')
	}
	return archive
}
