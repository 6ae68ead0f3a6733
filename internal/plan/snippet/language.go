// Package snippet knows the languages that gojail evaluates, and finds the code in a model's reply.
//
//	code, lang, err := snippet.Set{}.Extract(reply, "", "")
package snippet

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Language says how to run a snippet.
type Language struct {
	Name    string
	Aliases []string // in lower case
	File    string   // the name to save the code under
	Run     Command  // without Programs, the jail's Python runs it
	Install string   // how to get a program that is missing

	Compile  Command // without Programs if there is nothing to compile
	Sample   string  // a program that any working compiler takes
	Cache    *Cache  // or nil
	IsStatic bool    // what it makes needs none of the compiler's libraries

	IsDefined bool // by the user

	// prompts begin a transcript of an interactive session, which is not a program.
	prompts []string
	// openings begin a program, and never the attributes of a fence.
	openings []string
	syntax   syntax
	rank     rank
}

// A Command is a program and its arguments. A word that names the code's file, or one that the compiler has
// made, stands for that wherever the program starts; "." stands for their directory.
type Command struct {
	Programs []string // tried in order on PATH
	Args     []string
}

// A rank decides between the languages of one reply. The lowest wins.
type rank int

const (
	preferred rank = iota
	yielding
	forSetup // replies use it to say how to install or start a program in another
)

//go:embed sql_driver.py
var sqlDriver string

var builtIn = sync.OnceValue(func() []Language { return append(interpreted(), compiled()...) })

// The first is the default.
func interpreted() []Language {
	return []Language{
		{
			Name: "python", Aliases: []string{"py", "python3", "py3"},
			File: "main.py", Run: Command{Args: []string{"main.py"}},
			prompts:  []string{">>>", "In [1]:", "Traceback (most recent call last):"},
			openings: []string{"import ", "from ", "def ", "class ", "print(", "for "},
			syntax:   syntax{comment: "#", long: []string{`"""`, `'''`}, short: `"'`, foreign: "`"},
		},
		{
			Name: "javascript", Aliases: []string{"js", "node", "nodejs", "cjs", "mjs"},
			File: "main.js", Run: Command{node, []string{"main.js"}}, Install: "install Node.js, as with apt install nodejs",
			prompts:  []string{"> "},
			openings: []string{"import ", "const ", "let ", "function ", "console."},
			syntax:   likeC("`"),
		},
		{
			Name: "bash", Aliases: []string{"sh", "shell", "shellscript", "zsh"},
			File: "main.sh", Run: Command{[]string{"bash"}, []string{"main.sh"}}, Install: "install it, as with apt install bash",
			prompts:  []string{"$ ", "% "},
			openings: []string{"echo ", "cd ", "ls "},
			syntax:   syntax{comment: "#", long: []string{`"`, `'`}, hereDocs: true},
			rank:     forSetup,
		},
		{
			Name: "sql", Aliases: []string{"sqlite", "sqlite3"},
			File: "main.sql", Run: Command{Args: []string{"-c", sqlDriver, "main.sql"}},
			prompts:  []string{"sqlite>"},
			openings: []string{"SELECT ", "select ", "CREATE ", "create ", "WITH "},
			syntax:   syntax{comment: "--", blockComments: true, long: []string{`'`}, short: `"`},
		},
	}
}

var node = []string{"node", "nodejs"}

func likeC(long ...string) syntax {
	return syntax{comment: "//", blockComments: true, long: long, short: `"'`}
}

// IsCompiled reports whether there is a step before Run.
func (l *Language) IsCompiled() bool { return l.Compile.Programs != nil }

// RunsInNode is true of JavaScript and TypeScript, unless the user has defined them.
func (l *Language) RunsInNode() bool { return !l.IsDefined && slices.Equal(l.Run.Programs, node) }

// A Set is the languages that are known. The zero value has the built-in ones.
type Set struct{ all []Language }

// All lists them. The first is the default.
func (s Set) All() []Language {
	if s.all == nil {
		return builtIn()
	}
	return s.all
}

// Lookup returns the language with this name or alias, in any letter case.
func (s Set) Lookup(name string) (*Language, error) {
	languages := s.All()
	if i := indexOf(languages, name); i >= 0 {
		return &languages[i], nil
	}
	return nil, fmt.Errorf("unknown language %.40q: use one of %s; or define it in a --config file", name, names(languages))
}

func indexOf(languages []Language, name string) int {
	name = strings.ToLower(name)
	for i := range languages {
		if languages[i].Name == name || slices.Contains(languages[i].Aliases, name) {
			return i
		}
	}
	return -1
}

func names(languages []Language) string {
	list := make([]string, len(languages))
	for i, l := range languages {
		list[i] = l.Name
	}
	return strings.Join(list, ", ")
}
