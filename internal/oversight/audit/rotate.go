package audit

import (
	"os"
	"strconv"
)

const (
	rotateSize  = 64 << 20
	rotatedKept = 4
)

// generation names the log (0) and its rotated files, from the newest.
func generation(path string, age int) string {
	if age == 0 {
		return path
	}
	return path + "." + strconv.Itoa(age)
}

// rotate ages each file by one, dropping the oldest. The caller holds the lock.
// It stops at the first free name, so that repeating a rotation that failed half way drops nothing more.
func rotate(path string) error {
	free := 1
	for ; free < rotatedKept; free++ {
		if _, err := os.Lstat(generation(path, free)); err != nil {
			break
		}
	}
	if err := saveDenials(path, generation(path, free)); err != nil {
		return err
	}
	for age := free; age > 0; age-- {
		if err := os.Rename(generation(path, age-1), generation(path, age)); err != nil {
			return err
		}
	}
	return nil
}
