package judge

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gojail/gojail/internal/fault"
	"github.com/gojail/gojail/internal/plan"
)

// A comparison is of an output with the expected one. The zero value compares their tokens.
type comparison struct {
	isExact, isOfNumbers bool
	tolerance            float64
}

func parseComparison(text string) (c comparison, err error) {
	name, tolerance, hasTolerance := strings.Cut(strings.ToLower(text), ":")
	switch name = strings.TrimSpace(name); {
	case !hasTolerance && (name == "" || name == "tokens" || name == "exact"):
		return comparison{isExact: name == "exact"}, nil
	case name == "float":
		if c.tolerance, c.isOfNumbers = parseNumber(strings.TrimSpace(tolerance)); c.isOfNumbers && c.tolerance >= 0 {
			return c, nil
		}
	}
	return c, fault.Invalid("the comparison %.40q is unknown: use tokens, exact, or float with a tolerance, as in float:1e-6", text)
}

// parseNumber takes only finite decimals. NaN would be within any tolerance, or none.
func parseNumber(token string) (float64, bool) {
	number, err := strconv.ParseFloat(token, 64)
	return number, err == nil && strings.Trim(token, "0123456789+-.eE") == ""
}

func (c comparison) assess(_ context.Context, one *plan.Case, output string) (verdict, why string, _ error) {
	if why = c.difference(output, string(one.Expected)); why != "" {
		return WrongAnswer, why, nil
	}
	return Accepted, "", nil
}

// difference describes the first, or is empty.
func (c comparison) difference(output, expected string) string {
	unit, cut := "token", cutToken
	if c.isExact {
		unit, cut = "line", cutLine
	}
	for n := 1; output != "" || expected != ""; n++ {
		var got, want string
		got, output = cut(output)
		want, expected = cut(expected)
		switch {
		case got == want || c.isOfNumbers && c.areClose(got, want):
		case got == "":
			return fmt.Sprintf("the output ends before %s %d, where %.60q is expected", unit, n, want)
		case want == "":
			return fmt.Sprintf("%s %d is %.60q, where the output is expected to end", unit, n, got)
		default:
			return fmt.Sprintf("%s %d is %.60q, where %.60q is expected", unit, n, got, want)
		}
	}
	return ""
}

func cutToken(text string) (token, rest string) {
	const space = " \t\n\r\v\f"
	text = strings.TrimLeft(text, space)
	if end := strings.IndexAny(text, space); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

func cutLine(text string) (line, rest string) {
	_, rest, _ = strings.Cut(text, "\n")
	return text[:len(text)-len(rest)], rest
}

// areClose takes the tolerance as absolute or as relative, whichever is more.
func (c comparison) areClose(got, want string) bool {
	const rounding = 1 + 1e-9 // 1.1 is within 0.1 of 1
	a, isNumber := parseNumber(got)
	b, isNumberToo := parseNumber(want)
	return isNumber && isNumberToo && math.Abs(a-b) <= c.tolerance*max(1, math.Abs(b))*rounding
}
