package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

var errNotAFile = errors.New("only a regular file can be read back")

// reader walks a log and its rotated files from the newest record to the oldest.
type reader struct {
	parts   []*part
	skipped int // lines that are damaged, or of a later version
}

// openReader opens all the files first, so that a later rotation changes nothing. One that happens
// meanwhile only moves files towards the names still to be opened: some are met twice, and none is missed.
func openReader(path string) (*reader, error) {
	if _, ok := descriptorNamed(path); ok {
		return nil, readError(path, errNotAFile)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // The rotated files lie beside the target.
	}
	r := &reader{}
	for age := range rotatedKept + 1 {
		err := r.add(generation(path, age))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && (age == 0 || !errors.Is(err, errNotAFile)) {
			r.close()
			return nil, readError(generation(path, age), err)
		}
	}
	if len(r.parts) == 0 {
		return nil, readError(path, syscall.ENOENT)
	}
	return r, nil
}

func readError(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("read the audit log %q: %w", path, err)
}

func (r *reader) add(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errNotAFile // Merely opening a pipe or a device has effects.
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil || slices.ContainsFunc(r.parts, func(p *part) bool { return os.SameFile(p.info, info) }) {
		return errors.Join(err, f.Close())
	}
	r.parts = append(r.parts, &part{file: f, info: info})
	return nil
}

func (r *reader) close() {
	for _, p := range r.parts {
		_ = p.file.Close()
	}
}

// err returns the failure that ended a walk early.
func (r *reader) err() error {
	for _, p := range r.parts {
		if p.err != nil {
			return readError(p.file.Name(), p.err)
		}
	}
	return nil
}

// lines yields the place of each line that is not blank, newest first.
func (r *reader) lines() iter.Seq[span] {
	return func(yield func(span) bool) {
		for _, p := range r.parts {
			for end := p.info.Size(); end > 0; {
				line := p.lineBefore(end)
				if p.err != nil || !line.blank() && !yield(line) {
					return
				}
				end = line.start
			}
		}
	}
}

// records yields the place and summary of each record, newest first.
func (r *reader) records() iter.Seq2[span, *summary] {
	return func(yield func(span, *summary) bool) {
		for line := range r.lines() {
			if s := line.summary(); s == nil {
				r.skipped++
			} else if !yield(line, s) {
				return
			}
		}
	}
}
