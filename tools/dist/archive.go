package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
)

// archive unpacks to one directory, laid out like /usr/local.
func (r *release) archive(name, arch string) ([]byte, error) {
	return r.tarball(name+"/", r.files(arch))
}

func (r *release) files(arch string) tree {
	files := maps.Clone(r.shared)
	files["bin/gojail"], files["bin/gojail-mcp"], files["bin/gojail-image"] = r.programs[arch], nil, nil
	return files
}

// tarball takes nothing from the file system: not the order, an owner, a mode or a time.
func (r *release) tarball(top string, files tree) ([]byte, error) {
	names := []string{""}
	for name := range files {
		names = append(names, name)
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			names = append(names, dir+"/")
		}
	}
	slices.Sort(names)
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, name := range slices.Compact(names) {
		header := &tar.Header{
			Name: top + name, Size: int64(len(files[name])), Typeflag: tar.TypeReg, Mode: 0o644,
			ModTime: r.time, Uname: "root", Gname: "root", Format: tar.FormatGNU,
		}
		switch inBin := path.Base(path.Dir(name)) == "bin"; {
		case strings.HasSuffix(header.Name, "/"):
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		case inBin && files[name] == nil:
			header.Typeflag, header.Mode, header.Linkname = tar.TypeSymlink, 0o777, "gojail"
		case inBin:
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return compress(packed.Bytes())
}

func compress(content []byte) ([]byte, error) {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(content)
	err = errors.Join(err, w.Close())
	return compressed.Bytes(), err
}
