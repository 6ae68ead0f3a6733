package helptext

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestCommand(t *testing.T) {
	flags := pflag.NewFlagSet("gojail eval [FILE]\n\nRuns it.\n\nExamples:\n  gojail eval", pflag.ContinueOnError)
	flags.Int("brand-new", 3, strings.Repeat("many words ", 7)+"`N`")
	flags.String("cpus", "", "`N` processors")
	flags.Bool("json", false, "print JSON")
	flags.StringP("volume", "v", "", "show a path: `HOST:JAIL[:ro|rw|cow]`, read-only")
	flags.Bool("rm", true, "")
	flags.Lookup("rm").Hidden = true
	const want = `Usage:
  gojail eval [FILE]

  Runs it.

Examples:
  gojail eval

Everyday:
  -v, --volume HOST:JAIL[:ro|rw|cow]
                              show a path, read-only
      --json                  print JSON

More limits:
      --cpus N                N processors

Other:
      --brand-new N           many words many words many words many words many words many words many
                              words N (default 3)
`
	if got := Command(flags); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
