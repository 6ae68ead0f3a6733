// Package gitpatch writes a file's change in the format that `git apply` takes.
package gitpatch

// A Side is a file before or after the change. The zero value is no file.
type Side struct {
	Mode    string
	Content []byte // of a link, where it points
}

// The modes that git knows.
const (
	Regular    = "100644"
	Executable = "100755"
	Link       = "120000"
)
