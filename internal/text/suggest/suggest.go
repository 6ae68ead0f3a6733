// Package suggest finds the name that a user probably meant.
package suggest

import "strings"

// Closest returns the known name nearest to word, or "" if none is near.
// Letter case and the choice of _ or - do not count. A tie goes to the earlier name.
func Closest(word string, known []string) string {
	word = Fold(word)
	if word == "" {
		return ""
	}
	best, fewest := "", min(1+len(word)/5, 3)+1
	for _, name := range known {
		if max(len(word)-len(name), len(name)-len(word)) >= fewest {
			continue
		}
		// Replacing every letter is no likeness.
		if n := edits(word, Fold(name)); n < fewest && n < len(word) {
			best, fewest = name, n
		}
	}
	if best != "" {
		return best
	}
	for _, name := range known {
		if other := Fold(name); abbreviates(word, other) || abbreviates(other, word) {
			return name
		}
	}
	return ""
}

// Fold spells a name as flags are spelled: in lower case, with - for _.
func Fold(s string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(s)), "_", "-")
}

// abbreviates reports whether short is the start of long, or its last word.
func abbreviates(short, long string) bool {
	return len(short) >= 3 && (strings.HasPrefix(long, short) || strings.HasSuffix(long, "-"+short))
}

// edits counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func edits(a, b string) int {
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			n := last[j]
			if a[i] != b[j] {
				n = 1 + min(n, last[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				n = min(n, before[j-1]+1)
			}
			row[j+1] = n
		}
		before, last, row = last, row, before
	}
	return last[len(b)]
}
