package imagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The catalog is text, so that a run reads it without a decoder. The first line is
// catalogHeader and the format version. Each other line is an Entry, separated by tabs:
//
//	repository  tag  digest  size  added (Unix seconds)  [index digest ...]
const (
	catalogHeader = "gojail image store, format "
	formatVersion = 1
	fixedFields   = 5
)

// Entry gives a stored image one name.
type Entry struct {
	Repository string
	Tag        string   // empty if the image was stored by digest, or its tag has moved on
	Digest     string   // of the manifest
	Indexes    []string // digests of the indexes that led to the manifest
	Size       int64    // bytes of file content in the layers
	Added      time.Time
}

// Reference names the entry by its tag, or by its digest if it has none.
func (e Entry) Reference() Reference {
	if e.Tag == "" {
		return Reference{Repository: e.Repository, Digest: e.Digest}
	}
	return Reference{Repository: e.Repository, Tag: e.Tag}
}

// Matches reports whether ref names this entry.
func (e Entry) Matches(ref Reference) bool {
	if ref.Digest != "" {
		return e.Repository == ref.Repository && (e.Digest == ref.Digest || slices.Contains(e.Indexes, ref.Digest))
	}
	return e.Repository == ref.Repository && e.Tag == ref.Tag
}

// readCatalog returns the entries whose line starts with prefix. A store that does not exist has none.
func readCatalog(dir, prefix string) ([]Entry, error) {
	text, err := os.ReadFile(filepath.Join(dir, catalogFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the image store: %w", err)
	}
	entries, err := parseCatalog(string(text), prefix)
	if err != nil {
		return nil, fmt.Errorf("the image store %s %w", dir, err)
	}
	return entries, nil
}

func parseCatalog(text, prefix string) ([]Entry, error) {
	damaged := func(line int) error {
		return fmt.Errorf("is damaged at line %d of its %s: repair the line, or delete the store and fetch its images again",
			line, catalogFile)
	}
	header, body, complete := strings.Cut(text, "\n")
	number, ours := strings.CutPrefix(header, catalogHeader)
	switch version, err := strconv.Atoi(number); {
	case !complete || !ours || err != nil || version < 1:
		return nil, damaged(1)
	case version > formatVersion:
		return nil, fmt.Errorf("has format version %d, and this gojail knows only version %d: upgrade gojail",
			version, formatVersion)
	}
	var entries []Entry
	lineNumber := 1
	for line := range strings.Lines(body) {
		lineNumber++
		if !strings.HasPrefix(line, prefix) {
			continue
		}
		entry, ok := parseEntry(line)
		if !ok {
			return nil, damaged(lineNumber)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func parseEntry(line string) (Entry, bool) {
	line, complete := strings.CutSuffix(line, "\n")
	fields := strings.Split(line, "\t")
	if !complete || len(fields) < fixedFields {
		return Entry{}, false
	}
	size, sizeErr := strconv.ParseInt(fields[3], 10, 64)
	added, addedErr := strconv.ParseInt(fields[4], 10, 64)
	e := Entry{Repository: fields[0], Tag: fields[1], Digest: fields[2], Indexes: fields[fixedFields:], Size: size,
		Added: time.Unix(added, 0)}
	return e, sizeErr == nil && addedErr == nil && e.wellFormed()
}

func (e Entry) wellFormed() bool {
	ref, err := parseReference(e.Repository)
	return err == nil && ref.Repository == e.Repository && (e.Tag == "" || isTag(e.Tag)) &&
		IsDigest(e.Digest) && !slices.ContainsFunc(e.Indexes, func(digest string) bool { return !IsDigest(digest) })
}

func formatCatalog(entries []Entry) []byte {
	text := fmt.Appendf(nil, "%s%d\n", catalogHeader, formatVersion)
	for _, e := range entries {
		text = fmt.Appendf(text, "%s\t%s\t%s\t%d\t%d", e.Repository, e.Tag, e.Digest, e.Size, e.Added.Unix())
		for _, index := range e.Indexes {
			text = append(text, "\t"+index...)
		}
		text = append(text, '\n')
	}
	return text
}

// withEntry adds an entry. An image that loses its tag to it stays, for those who pinned its digest.
func withEntry(entries []Entry, added Entry) []Entry {
	entries = append(slices.Clone(entries), added)
	type image struct{ repository, digest string }
	indexes, named := map[image][]string{}, map[image]bool{}
	for i := range entries {
		e := &entries[i]
		if i < len(entries)-1 && e.Repository == added.Repository && e.Tag == added.Tag {
			e.Tag = ""
		}
		key := image{e.Repository, e.Digest}
		indexes[key] = append(indexes[key], e.Indexes...)
		named[key] = named[key] || e.Tag != ""
	}
	var kept []Entry
	for _, e := range entries {
		key := image{e.Repository, e.Digest}
		if e.Tag == "" && named[key] {
			continue
		}
		named[key] = true
		e.Indexes = slices.Compact(slices.Sorted(slices.Values(indexes[key])))
		kept = append(kept, e)
	}
	return kept
}
