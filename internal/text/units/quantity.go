package units

import (
	"errors"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unicode"
)

var (
	errMalformed = errors.New("malformed")
	errOverflow  = errors.New("overflow")
)

func normalise(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// cutQuantity splits off the leading number and its unit. Either may be empty.
func cutQuantity(text string) (number, unit, rest string) {
	number, rest = cutWhile(text, func(r rune) bool { return '0' <= r && r <= '9' || r == '.' })
	unit, rest = cutWhile(rest, unicode.IsLetter)
	return number, unit, rest
}

func cutWhile(text string, in func(rune) bool) (head, rest string) {
	rest = strings.TrimLeftFunc(text, in)
	return text[:len(text)-len(rest)], strings.TrimSpace(rest)
}

// scale multiplies digits with an optional point by unit, without the rounding of floats.
// A positive number gives at least 1, because 0 often means "no limit".
func scale(number string, unit int64) (int64, error) {
	whole, fraction, _ := strings.Cut(number, ".")
	if unit == 0 || whole+fraction == "" || strings.Contains(fraction, ".") {
		return 0, errMalformed
	}
	var part uint64
	for i := len(fraction) - 1; i >= 0; i-- {
		part = (part + uint64(fraction[i]-'0')*uint64(unit)) / 10
	}
	count, err := strconv.ParseUint("0"+whole, 10, 63)
	high, low := bits.Mul64(count, uint64(unit))
	if err != nil || high != 0 || low > math.MaxInt64-part {
		return 0, errOverflow
	}
	if low+part == 0 && strings.Trim(fraction, "0") != "" {
		return 1, nil
	}
	return int64(low + part), nil
}
