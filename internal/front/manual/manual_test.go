package manual

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func exampleFlags(usage string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(usage, pflag.ContinueOnError)
	flags.StringP("kind", "k", "", "`KIND` of wall: thin (default) or thick")
	flags.String("wait", "", "wall `TIME`: 10, 1.5s")
	flags.String("into", "", "copy to `DIR`")
	flags.String("log", "", `.so \fB 'log' to `+"`FILE`")
	flags.Bool("json", false, "print JSON")
	flags.Bool("secret", false, "")
	flags.Lookup("secret").Hidden = true
	return flags
}

func exampleCommands() []Command {
	return []Command{
		{Name: "run", Summary: "run it", Flags: exampleFlags("gojail [flags] -- COMMAND\n\nExamples:\n  gojail -- true")},
		{Name: "eval", Summary: "evaluate", Flags: exampleFlags("gojail eval [FILE]")},
		{
			Name: "image", Summary: "images", VerbFlags: map[string]*pflag.FlagSet{"pull": exampleFlags("")},
			Flags: pflag.NewFlagSet("Usage:\n  gojail image pull NAME\n  gojail image list|ls\n\nExamples:\n  gojail image example\n", 0),
		},
		{Name: "mcp", Summary: "no flags", Flags: pflag.NewFlagSet("gojail mcp", 0)},
	}
}

func TestComplete(t *testing.T) {
	const flags = "words --into --json --kind --log --wait --help"
	for line, want := range map[string]string{
		"":                   "words run eval image mcp",
		"help ":              "words run eval image mcp",
		"--":                 flags,
		"--json ":            flags,
		"-k ":                "words thin thick",
		"eval --kind=t":      "words thin thick",
		"--wait ":            "words",
		"--nonsense=":        "words",
		"run --into ":        "directories",
		"--log ":             "files",
		"eval ":              "files",
		"-- ":                "programs",
		"-- ./":              "files",
		"-- ls --kind ":      "files",
		"image ":             "words pull list ls",
		"image pull -":       flags,
		"image pull -k ":     "words thin thick",
		"image pull --into ": "directories",
		"mcp -":              "words --help",
	} {
		var got []string
		for offer := range strings.Lines(Complete(exampleCommands(), strings.Split(line, " "))) {
			got = append(got, strings.Fields(offer)[0])
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("after %q: %q, want %q", line, got, want)
		}
	}
}

func TestUsageIsNeverRoff(t *testing.T) {
	page := ManPage(exampleCommands(), "gojail jails.\n\nIt exits.\n", "1.0")
	if want := "\n" + `\&.so \efB \(aqlog\(aq to FILE` + "\n"; strings.Count(page, want) != 2 {
		t.Errorf("want %q, in OPTIONS and for image pull alone, in:\n%s", want, page)
	}
}

func FuzzComplete(f *testing.F) {
	f.Add("image pull -k ")
	f.Add("--=")
	f.Fuzz(func(t *testing.T, line string) {
		kind, _, _ := strings.Cut(Complete(exampleCommands(), strings.Split(line, " ")), "\n")
		if !slices.Contains([]string{offerFiles, offerDirectories, offerPrograms, offerWords}, kind+"\n") {
			t.Errorf("the answer starts with %q", kind)
		}
	})
}
