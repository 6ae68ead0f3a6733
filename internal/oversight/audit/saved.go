package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const savedSuffix = ".denials"

// savedDenials are those that rotation dropped from the log within their hour.
type savedDenials struct {
	Through  bookmark  `json:"through"` // the newest record that they cover
	Runs     []Past    `json:"runs"`
	Overflow time.Time `json:"overflow,omitzero"`
}

func (s savedDenials) runs(since time.Time, wanted func(uid int) bool) []Past {
	return slices.DeleteFunc(s.Runs, func(run Past) bool { return run.Time.Before(since) || !wanted(run.UID) })
}

// openIfRecent returns a reader of one file, which has no part unless the file can add to a history.
func openIfRecent(path string, since time.Time) (*reader, error) {
	r := &reader{}
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() && trustedFile(info) && !info.ModTime().Before(since) {
		err = r.add(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, readError(path, err)
	}
	return r, nil
}

func readSaved(log string, since time.Time) (saved savedDenials, err error) {
	r, err := openIfRecent(log+savedSuffix, since)
	if err != nil || len(r.parts) == 0 {
		return saved, err
	}
	defer r.close()
	if err := json.NewDecoder(io.LimitReader(r.parts[0].file, maxRecord)).Decode(&saved); err != nil {
		return saved, readError(log+savedSuffix, fmt.Errorf("%w: delete this file, and its denials are forgotten", err))
	}
	return saved, nil
}

// saveDenials keeps what a history needs of a file that is about to be dropped. Repeating it changes nothing.
func saveDenials(log, dropped string) error {
	since := time.Now().Add(-historyAge)
	r, err := openIfRecent(dropped, since)
	if err != nil || len(r.parts) == 0 {
		return err
	}
	defer r.close()
	saved, err := readSaved(log, since)
	if err != nil {
		return err
	}
	anyone := func(int) bool { return true }
	found := r.scan(since, anyone, nil, saved.Through)
	if err := r.err(); err != nil || len(found.denials) == 0 && found.overflow.IsZero() {
		return err
	}
	found.harmless = nil
	found.addAll(saved.runs(since, anyone), saved.Overflow)
	return replaceFile(log+savedSuffix, savedDenials{found.newest, found.list(), found.overflow})
}

func replaceFile(path string, content savedDenials) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(json.NewEncoder(f).Encode(content), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
