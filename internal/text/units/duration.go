package units

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// ParseDuration reads a length of time: 10 (seconds), 1.5s, 500ms, 2m, 1h30m, 7d.
func ParseDuration(text string) (time.Duration, error) {
	var total int64
	for rest, first := normalise(text), true; first || rest != ""; first = false {
		var number, unit string
		number, unit, rest = cutQuantity(rest)
		if first && unit == "" && rest == "" { // Only alone: the 30 of 1h30 could be minutes or seconds.
			unit = "s"
		}
		part, err := scale(number, int64(durationUnit(unit)))
		if errors.Is(err, errMalformed) {
			return 0, fmt.Errorf("%.40q is not a duration: write it as 10 (seconds), 1.5s, 500ms or 1h30m", text)
		}
		if err != nil || part > math.MaxInt64-total {
			return 0, fmt.Errorf("the duration %.40q is too long: write one under 292 years, such as 1h30m", text)
		}
		total += part
	}
	return time.Duration(total), nil
}

// durationUnit returns the length of a unit, or 0 if it is unknown.
func durationUnit(unit string) time.Duration {
	switch unit {
	case "ns":
		return time.Nanosecond
	case "us", "\u00b5s", "\u03bcs":
		return time.Microsecond
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}
