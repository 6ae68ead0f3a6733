package units

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"256m": 256 << 20, "256M": 256 << 20, "256MiB": 256 << 20, " 256 mb\r": 256 << 20, "256Mi": 256 << 20,
		"0.5g": 1 << 29, ".5K": 512, "4096": 4096, "12b": 12, "0": 0, "0.0m": 0, "0.0001k": 1,
		"9223372036854775807": math.MaxInt64,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "m", ".", "-1", "NaN", "inf", "1e9", "0x10", "0x1b", "1,5g", "1.2.3", "2 5m",
		"1g1m", "5mm", "8192p", "99999999p", "9223372036854775808"} {
		if got, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), "256m") {
			t.Errorf("ParseSize(%q) = %d, %v; want an error with an example", text, got, err)
		}
	}
}

func TestWriteSize(t *testing.T) {
	for size, want := range map[int64][2]string{
		0: {"0 B", "0"}, 1000: {"1000 B", "1000"}, 256 << 20: {"256 MiB", "256m"},
		3 << 29: {"1.5 GiB", "1536m"}, 1<<20 - 1: {"1 MiB", "1048575"},
	} {
		if got := [2]string{FormatSize(size), FlagSize(size)}; got != want {
			t.Errorf("%d is written %q, want %q", size, got, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10": 10 * time.Second, "1.5s": 1500 * time.Millisecond, "500MS": 500 * time.Millisecond,
		" 2 min ": 2 * time.Minute, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "7d": 168 * time.Hour,
		"0": 0, "0s": 0, "0.0000000000001": 1,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "s", "-1", "1h-1m", "1h30", "1 2", "1e3", "nan", "1,5", "1w", "9999999999", "106751d106751d"} {
		if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), "1h30m") {
			t.Errorf("ParseDuration(%q) = %v, %v; want an error with an example", text, got, err)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	f.Add("0.5 GiB")
	f.Add("8191.99999999999999999999p")
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		if again, err := ParseSize(FlagSize(size)); again != size || err != nil || (size > 0) != strings.ContainsAny(text, "123456789") {
			t.Errorf("%q is %d, which reads back as %d, %v", text, size, again, err)
		}
	})
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1h30.25m")
	f.Add("0.1ns")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(d.String()); again != d || err != nil || (d > 0) != strings.ContainsAny(text, "123456789") {
			t.Errorf("%q is %v, which reads back as %v, %v", text, d, again, err)
		}
	})
}
