package manual

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/helptext"
)

// ManPage returns gojail(1) in roff. overview is what `gojail --help` prints: its first line
// says what gojail is, and its last paragraph explains the exit codes.
func ManPage(commands []Command, overview, version string) string {
	var page roff
	purpose, _, _ := strings.Cut(strings.TrimPrefix(overview, "gojail "), ".\n")
	page.macro(`TH GOJAIL 1 "" "gojail %s" "User Commands"`, escape(version))
	page.macro("nr HY 0") // a hyphenated flag or path would mislead
	page.macro("nh")
	page.macro("ad l")
	page.macro("SH NAME")
	page.text("gojail - " + purpose)

	shared := commands[0].Flags
	page.macro("SH SYNOPSIS")
	synopsis, examples, _ := strings.Cut(shared.Name(), "\n\nExamples:\n")
	for _, c := range commands[1:] {
		line, _, _ := strings.Cut(c.Flags.Name(), "\n")
		line, _, _ = strings.Cut(line, "  ")
		if c.VerbFlags != nil {
			line = "gojail " + c.Name + " ..."
		}
		synopsis += "\n" + line
	}
	page.verbatim(synopsis)
	page.macro("SH OPTIONS")
	for _, group := range helptext.Groups(shared) {
		page.macro("SS %s", escape(group.Heading))
		page.flags(group.Flags)
	}
	page.macro("SH COMMANDS")
	for i, c := range commands {
		page.macro("SS %s", c.Name)
		page.text(strings.ToUpper(c.Summary[:1]) + c.Summary[1:] + ".")
		if i > 0 {
			page.command(c, shared)
		}
	}
	page.macro(`SH "EXIT STATUS"`)
	page.text(overview[strings.LastIndex(overview, "\n\n")+2:])
	page.macro("SH EXAMPLES")
	page.verbatim(examples)
	page.macro(`SH "SEE ALSO"`)
	for _, name := range [...]string{"namespaces (7),", "cgroups (7),", "seccomp (2)"} {
		page.macro("BR %s", name)
	}
	return page.String()
}

// roff stands in for go-md2man, whose initialisers were measured at 0.5 ms in each start of the full build.
type roff struct{ strings.Builder }

func (r *roff) macro(format string, args ...any) { fmt.Fprintf(r, "."+format+"\n", args...) }

func (r *roff) text(text string) {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		if strings.HasPrefix(line, ".") {
			r.WriteString(`\&`)
		}
		r.WriteString(escape(line) + "\n")
	}
}

// escape keeps ASCII as it is, so that what a reader copies from the page runs.
var escape = strings.NewReplacer(
	`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`,
).Replace

func (r *roff) verbatim(text string) {
	r.macro("EX")
	r.text(text)
	r.macro("EE")
}

func (r *roff) command(c Command, shared *pflag.FlagSet) {
	for paragraph := range strings.SplitSeq(c.Flags.Name(), "\n\n") {
		r.macro("PP")
		if strings.HasPrefix(paragraph, "gojail "+c.Name) || strings.Contains(paragraph, "  ") {
			r.verbatim(paragraph)
		} else {
			r.text(paragraph)
		}
	}
	r.groups(c.Flags, shared)
	for _, verb := range slices.Sorted(maps.Keys(c.VerbFlags)) {
		for _, group := range helptext.Groups(c.VerbFlags[verb]) {
			r.group(c.Name+" "+verb+": "+strings.ToLower(group.Heading), group.Flags)
		}
	}
}

// groups leaves out the flags that shared describes, if that is most of shared.
func (r *roff) groups(flags, shared *pflag.FlagSet) {
	var lacking []string
	for _, flag := range visibleFlags(shared) {
		if flags.Lookup(flag.Name) == nil {
			lacking = append(lacking, "--"+flag.Name)
		}
	}
	inherited := len(lacking) < len(visibleFlags(shared))/2
	if inherited {
		r.macro("PP")
		r.text("It takes the OPTIONS above.")
		if lacking != nil {
			r.text("It has no " + strings.Join(lacking, ", ") + ".")
		}
	}
	isDescribed := func(flag *pflag.Flag) bool {
		above := shared.Lookup(flag.Name)
		return inherited && above != nil && above.Usage == flag.Usage
	}
	for _, group := range helptext.Groups(flags) {
		if own := slices.DeleteFunc(group.Flags, isDescribed); len(own) > 0 {
			r.group(group.Heading, own)
		}
	}
}

// group is for a command's subsection, beneath which man has no level of heading.
func (r *roff) group(heading string, flags []*pflag.Flag) {
	r.macro("PP")
	r.text(heading + ":")
	r.macro("RS")
	r.flags(flags)
	r.macro("RE")
}

func (r *roff) flags(flags []*pflag.Flag) {
	for _, flag := range flags {
		value, description := helptext.Describe(flag)
		r.macro("TP")
		if flag.Shorthand != "" {
			fmt.Fprintf(r, `\fB\-%s\fR, `, flag.Shorthand)
		}
		fmt.Fprintf(r, `\fB\-\-%s\fR \fI%s\fR`+"\n", escape(flag.Name), escape(value))
		r.text(description)
	}
}
