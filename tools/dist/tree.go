package main

import (
	"io/fs"
	"os"
	"path/filepath"
)

// A tree is the content of files by their paths. In a directory named bin, each is a program, or if nil a
// link to gojail.
type tree map[string][]byte

// add puts the files in dir that match pattern under prefix.
func (t tree) add(prefix, dir, pattern string) error {
	names, err := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		if t[prefix+"/"+name], err = os.ReadFile(filepath.Join(dir, name)); err != nil {
			break
		}
	}
	return err
}

func (t tree) write(dir string) error {
	for name, content := range t {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, content, 0o666); err != nil {
			return err
		}
	}
	return nil
}
