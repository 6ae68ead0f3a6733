package doctor

import (
	"fmt"
	"strings"
)

func (r Report) count(status Status) (n int) {
	for _, check := range r.Checks {
		if check.Status == status {
			n++
		}
	}
	return n
}

// Text is the report for a terminal. Remedies are not wrapped, so that their commands paste.
func (r Report) Text() string {
	var text strings.Builder
	for _, check := range r.Checks {
		fmt.Fprintf(&text, "%-8s %-12s %s\n", check.Status, check.Name, check.Detail)
		for _, remedy := range check.Remedies {
			fmt.Fprintf(&text, "%8s remedy: %s\n", "", remedy)
		}
	}
	switch {
	case !r.OK:
		text.WriteString("\nJails do not work on this host.\n")
	case r.count(Warning) > 0:
		text.WriteString("\nJails work on this host, with the warnings above.\n")
	default:
		text.WriteString("\nJails work on this host.\n")
	}
	return text.String()
}
