package gitpatch

import (
	"iter"
	"strconv"
	"strings"
)

// What a Part does to its file.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// A Part is one file's share of a patch.
type Part struct {
	Name, Kind, Text string
	IsBinary         bool
}

// Parts divides a patch that Write has made. No line of a hunk can pass for a header: each starts with a mark, or has no space.
func Parts(patch string) iter.Seq[Part] {
	const header = "diff --git "
	return func(yield func(Part) bool) {
		for patch != "" {
			part := Part{Kind: Modified, Text: patch}
			if end := strings.Index(patch, "\n"+header); end >= 0 {
				part.Text = patch[:end+1]
			}
			patch = patch[len(part.Text):]
			names, rest, _ := strings.Cut(part.Text[len(header):], "\n")
			name := names[:len(names)/2]
			if unquoted, err := strconv.Unquote(name); err == nil {
				name = unquoted
			}
			if strings.HasPrefix(rest, "new file") {
				part.Kind = Added
			} else if strings.HasPrefix(rest, "deleted file") {
				part.Kind = Deleted
			}
			part.Name, part.IsBinary = name[len("a/"):], strings.Contains(rest, "\nGIT binary patch\n")
			if !yield(part) {
				return
			}
		}
	}
}
