package rootfs

import (
	"fmt"
	"os"
	"path"
	"strings"
)

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// followLinks resolves the links of the layout and of its tree in a path, as the jail would.
// The answer only chooses a mount point: init follows no link when it mounts.
func (l *Layout) followLinks(name string) (string, error) {
	const maxLinks = 40
	resolved, rest := "/", name
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		target := l.readLink(next)
		if target == "" {
			resolved = next
			continue
		}
		links++
		if links > maxLinks {
			return "", fmt.Errorf("%s leads through too many symbolic links: choose another path", name)
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

func (l *Layout) readLink(name string) string {
	for _, m := range l.Mounts {
		if m.Target == name && m.Kind == Link {
			return m.Source
		}
	}
	if l.Tree == "" || name == "/" || name == Home || name == "/proc" || name == "/dev" || l.Parent(name) != nil {
		return ""
	}
	target, _ := os.Readlink(l.Tree + name)
	return target
}

// checkMountPoint refuses a mount inside a host directory that has no place for it, since
// making one would change the host.
func (l *Layout) checkMountPoint(m Mount) error {
	parent := l.Parent(m.Target)
	if parent == nil || parent.Kind == Tmpfs {
		return nil
	}
	if parent.IsFile || parent.Kind != Bind && parent.Kind != Overlay {
		return fmt.Errorf("cannot mount at %s: %s is not a directory", m.Target, parent.Target)
	}
	host := parent.Source + m.Target[len(parent.Target):]
	info, err := os.Lstat(host)
	switch {
	case err != nil:
		return fmt.Errorf("cannot mount at %s: it lies in the host's %s, where %s does not exist; create that, or choose another path", m.Target, parent.Source, host)
	case info.Mode()&os.ModeSymlink != 0:
		return fmt.Errorf("cannot mount at %s: the host's %s is a symbolic link; choose another path", m.Target, host)
	case info.IsDir() == m.IsFile:
		return fmt.Errorf("cannot mount at %s: of it and the host's %s, one is a directory and the other is not",
			m.Target, host)
	}
	return nil
}
