package snippet

import (
	"bytes"
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
)

// For returns the language as it is for one program, with the files that its compiler has made so far.
// Java names the source after its public class, and starts whichever class has a main.
func (l *Language) For(code string, made iter.Seq2[string, []byte]) *Language {
	if l.Name != "java" || l.IsDefined {
		return l
	}
	own, public := *l, cmp.Or(publicClass(code, l.syntax), "Main")
	withLast := func(args []string, last string) []string { return append(slices.Clone(args[:len(args)-1]), last) }
	own.File = public + ".java"
	own.Compile.Args, own.Run.Args = withLast(l.Compile.Args, own.File), withLast(l.Run.Args, mainClass(made, public))
	return &own
}

func publicClass(code string, s syntax) string {
	const longest = 200 // of which a file's name can be made
	isName := func(c rune) bool { return c == '$' || isWordPart(c) }
	depth, isPublic, previous := 0, false, ""
	for i := 0; i < len(code); {
		length := max(s.tokenLength(code, i), 1)
		word := code[i : len(code)-len(strings.TrimLeftFunc(code[i:], isName))]
		switch {
		case code[i] == '{':
			depth, isPublic = depth+1, false
		case code[i] == '}':
			depth--
		case word == "" || depth > 0:
		case isPublic && slices.Contains([]string{"class", "enum", "record", "interface"}, previous) && len(word) <= longest:
			return word
		default:
			isPublic, previous = isPublic || word == "public", word
		}
		i += max(length, len(word))
	}
	return ""
}

// mainClass looks for the two constants that a class with a main has. The public class comes first.
func mainClass(made iter.Seq2[string, []byte], public string) string {
	best, bestScore := public, 0
	for name, content := range made {
		class, isClass := strings.CutSuffix(name, ".class")
		score := 0
		if bytes.Contains(content, []byte("\x01\x00\x04main")) && bytes.Contains(content, []byte("([Ljava/lang/String;)V")) {
			score = 2
		}
		if path.Base(class) == public {
			score++
		}
		if isClass && score > bestScore {
			best, bestScore = strings.ReplaceAll(class, "/", "."), score
		}
	}
	return best
}
