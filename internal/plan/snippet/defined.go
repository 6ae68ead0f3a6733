package snippet

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Definition has the fields of a jail.Language.
type Definition struct {
	Name, File   string
	Compile, Run []string
}

// Define returns the built-in languages with the user's, which replace their namesakes.
func Define(definitions []Definition) (Set, error) {
	if len(definitions) == 0 {
		return Set{}, nil
	}
	all := slices.Clone(builtIn())
	for _, d := range definitions {
		name := strings.ToLower(d.Name)
		at := indexOf(all, name)
		if at < 0 {
			at, all = len(all), append(all, Language{Name: name, rank: yielding})
		}
		l := &all[at]
		if err := d.check(l); err != nil {
			return Set{}, fmt.Errorf("the language %.40q %w", d.Name, err)
		}
		l.File, l.Run, l.Compile, l.IsDefined = d.File, commandOf(d.Run), commandOf(d.Compile), true
		l.Sample, l.Cache, l.IsStatic, l.Install = "", nil, false, "install that program, or name another where the language is defined"
	}
	for i := range all { // last, so that no extension takes a name
		if extension := strings.TrimPrefix(path.Ext(all[i].File), "."); extension != "" && indexOf(all, extension) < 0 {
			all[i].Aliases = append(slices.Clip(all[i].Aliases), strings.ToLower(extension))
		}
	}
	return Set{all}, nil
}

func (d *Definition) check(namesake *Language) error {
	switch {
	case d.Name == "" || strings.ContainsAny(d.Name, " \t\n"):
		return errors.New("needs a name that is one word")
	case namesake.Name == "python":
		return errors.New("cannot be defined: choose its interpreter with --python, or give this one another name")
	case namesake.IsDefined:
		return errors.New("is defined twice: keep one")
	case d.File == "" || d.File == "out" || d.File[0] == '.' || strings.ContainsAny(d.File, "/\x00"):
		return errors.New(`needs the plain name of a file to save the code in, as in file = "main.rb"`)
	case len(d.Run) == 0 || d.Run[0] == "":
		return errors.New(`needs a command that runs it, as in run = ["ruby", "main.rb"]`)
	case len(d.Compile) > 0 && d.Compile[0] == "":
		return errors.New("has an empty name for its compiler: give one, or leave compile out")
	}
	return nil
}

func commandOf(words []string) Command {
	if len(words) == 0 {
		return Command{}
	}
	return Command{slices.Clone(words[:1]), slices.Clone(words[1:])}
}
