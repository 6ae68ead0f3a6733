// Package image is the command `gojail image`.
package image

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/helptext"
	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/text/printable"
)

const exitFailure = 125

// Usage is what --help prints.
const Usage = `Manage the images that gojail --image runs.

Usage:
  gojail image pull NAME[:TAG][@DIGEST]   fetch an image from a registry
  gojail image import PATH NAME           take one from an OCI layout or a docker save archive
  gojail image list [--json]              show what is stored
  gojail image remove NAME...             delete images

Examples:
  gojail image pull python:3.12-slim
  gojail --image python:3.12-slim -- python -V
  docker save grader:v2 | gojail image import - grader:v2

Images are kept in $XDG_DATA_HOME/gojail/images. Each command has --help.
`

type command struct {
	operands string // as the help shows them; a final "..." allows more
	about    string
	examples string
	// setUp declares the flags, and returns what to do once they are parsed.
	setUp func(*pflag.FlagSet) action
}

type action func(store imagestore.Store, operands []string) error

var commands = map[string]command{
	"pull": pullCommand(), "import": importCommand(), "list": listCommand(), "remove": removeCommand(),
}

var aliases = map[string]string{"ls": "list", "rm": "remove"}

// Main takes the arguments after "image", and returns the exit code.
func Main(args []string) int {
	if err := run(args); err != nil {
		note("%v", err)
		return exitFailure
	}
	return 0
}

// VerbFlags returns the flags of each verb, for completion.
func VerbFlags() map[string]*pflag.FlagSet {
	all := map[string]*pflag.FlagSet{}
	for name, c := range commands {
		all[name] = newFlagSet(name)
		c.setUp(all[name])
	}
	return all
}

func newFlagSet(verb string) *pflag.FlagSet {
	return pflag.NewFlagSet("gojail image "+verb, pflag.ContinueOnError)
}

// note escapes its text, which may come from an image or a registry.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "gojail image:", printable.Line(fmt.Sprintf("%.4000s", fmt.Sprintf(format, args...))))
}

func run(args []string) error {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, Usage)
		return errors.New("name a command")
	}
	name := cmp.Or(aliases[args[0]], args[0])
	if c, found := commands[name]; found {
		return c.run(name, args[1:])
	}
	switch {
	case name == "help" && len(args) > 1:
		return run([]string{args[1], "--help"})
	case name == "help" || name == "--help" || name == "-h":
		_, err := fmt.Print(Usage)
		return err
	}
	return fmt.Errorf("unknown command %q: use pull, import, list or remove", args[0])
}

func (c command) run(name string, args []string) error {
	flags := newFlagSet(name)
	synopsis := strings.TrimSpace(flags.Name() + " [flags] " + c.operands)
	act := c.setUp(flags)
	help := flags.BoolP("help", "h", false, "")
	flags.Lookup("help").Hidden = true
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w: see `gojail image %s --help`", err, name)
	}
	if *help {
		_, err := fmt.Printf("%s\n\nUsage:\n  %s\n\nExamples:\n%s%s", c.about, synopsis, c.examples, helptext.Flags(flags))
		return err
	}
	want := len(strings.Fields(c.operands))
	if flags.NArg() < want || flags.NArg() > want && !strings.HasSuffix(c.operands, "...") {
		return fmt.Errorf("usage: %s", synopsis)
	}
	dir, err := imagestore.DefaultDir()
	if err != nil {
		return err
	}
	store := imagestore.Store{Dir: dir}
	if _, err := store.List(); err != nil {
		return err
	}
	if _, err := store.Sweep(); err != nil {
		note("could not clear leftovers from the store: %v", err)
	}
	return act(store, flags.Args())
}
