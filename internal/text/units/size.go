// Package units reads and writes sizes and durations as people type them.
package units

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// prefixes are the powers of 1024, from the first.
const prefixes = "kmgtp"

// ParseSize reads a number of bytes: 4096, 256m, 256MiB, 256mb, 0.5g. As in Docker, every unit is binary.
func ParseSize(text string) (int64, error) {
	number, unit, rest := cutQuantity(normalise(text))
	size, err := scale(number, sizeUnit(unit))
	if rest != "" || errors.Is(err, errMalformed) {
		return 0, fmt.Errorf("%.40q is not a size: write it as 256m, 0.5g or a number of bytes", text)
	}
	if err != nil {
		return 0, fmt.Errorf("the size %.40q is too large: write one under 8192p, such as 256m", text)
	}
	return size, nil
}

// sizeUnit returns the bytes in a unit, or 0 if it is unknown.
func sizeUnit(unit string) int64 {
	if unit == "" || unit == "b" {
		return 1
	}
	power := strings.IndexByte(prefixes, unit[0]) + 1
	switch unit[1:] {
	case "", "b", "i", "ib":
		if power > 0 {
			return 1 << (10 * power)
		}
	}
	return 0
}

// FormatSize writes a size for a person, to one decimal: "256 MiB", "1.5 GiB", "12 B".
func FormatSize(size int64) string {
	value, unit := float64(size), "B"
	for i := 0; i < len(prefixes) && value >= 1023.95; i++ {
		value, unit = value/1024, strings.ToUpper(prefixes[i:i+1])+"iB"
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + " " + unit
}

// FlagSize writes a size exactly, as a flag takes it: "256m", "1536k", "1000".
func FlagSize(size int64) string {
	unit := ""
	for i := 0; i < len(prefixes) && size != 0 && size%1024 == 0; i++ {
		size, unit = size/1024, prefixes[i:i+1]
	}
	return strconv.FormatInt(size, 10) + unit
}
