package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40 // as in the kernel

// resolveTrusted expands the links in an absolute path, whose end need not exist. It refuses a link of another
// user, who may have planted it in a shared directory to make us write elsewhere.
func resolveTrusted(path string) (string, error) {
	resolved, links := "/", 0
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(resolved, name)
		var st unix.Stat_t
		if unix.Lstat(next, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFLNK {
			resolved = next
			continue
		}
		if !trusted(st.Uid) {
			return "", fmt.Errorf("the link %q belongs to another user (uid %d): name the real path", next, st.Uid)
		}
		links++
		if links > maxLinks {
			return "", unix.ELOOP
		}
		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		if _, ok := descriptorNamed(target); ok && path == "" {
			return target, nil
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		path = target + "/" + path
	}
	return resolved, nil
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&os.ModeSymlink != 0
}
