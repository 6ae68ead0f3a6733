package snippet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/gojail/gojail/internal/text/decode"
)

// A Choice says which of a language's blocks are the program. The zero value is All.
type Choice string

// The choices.
const (
	All   Choice = "all"
	First Choice = "first"
	Last  Choice = "last"
)

// ParseChoice reads one.
func ParseChoice(text string) (Choice, error) {
	choice := Choice(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains([]Choice{"", All, First, Last}, choice) {
		return "", fmt.Errorf("the block %.40q is unknown: use all, first or last", text)
	}
	return choice, nil
}

// Extract returns the program in reply, which is Markdown or plain code, with "\n" for line endings.
// If language is "", the reply decides, and the default is Python.
//
// The rule for several blocks: choose one language, and join its blocks in order.
// Samples of output never run, and an unlabelled block runs only for want of a labelled one.
func (s Set) Extract(reply, language string, choice Choice) (code string, lang Language, err error) {
	wanted := s.All()
	if language != "" {
		named, err := s.Lookup(language)
		if err != nil {
			return "", Language{}, err
		}
		wanted = []Language{*named}
	}
	text, err := normalise(reply)
	if err != nil {
		return "", Language{}, err
	}
	fallback := wanted[0]
	found := scan(text, slices.Concat([]Language{fallback}, s.All()))
	if len(found.marks) > 0 && fallback.syntax.quotesAll(text, found.marks) {
		return text, fallback, nil
	} else if found.isPastLimit() {
		return "", Language{}, fmt.Errorf("the input has more than %d fenced blocks or %d sections of reasoning: "+
			"pass the program alone", maxBlocks, maxSections)
	}
	if len(found.blocks) == 0 || found.blocks[0].endsPlainCode() {
		return plainCode(text, found.start, fallback)
	}
	found.blocks[len(found.blocks)-1].dropCutFence()
	fenced, weak := divide(found.blocks, fallback)
	code, lang = joinLabelled(fenced, wanted, choice)
	if code != "" && (lang.rank != yielding || language != "") {
		return code, lang, nil
	}
	other, otherLang := s.unlabelled(found.blocks, choice), fallback
	if other == "" {
		other, otherLang = joinLabelled(weak, wanted, choice)
	}
	switch {
	case other != "" && (code == "" || otherLang.rank == preferred && otherLang.opens(strings.TrimSpace(other))):
		return other, otherLang, nil
	case code != "":
		return code, lang, nil
	}
	return "", Language{}, fmt.Errorf("nothing to run: the input's fenced blocks (%s) are empty, samples of output or in another language; label the program's block %s",
		describe(found.blocks), names(wanted))
}

// unlabelled takes only a reply's first block, unless the last is asked for: the others are most often output.
func (s Set) unlabelled(blocks []block, choice Choice) string {
	isProgram := func(b block) bool { return !b.isWeak && b.label() == "" && !slices.ContainsFunc(s.All(), b.isSample) }
	for _, b := range slices.Backward(blocks) {
		if choice == Last && isProgram(b) {
			return string(b.code)
		}
	}
	if first := blocks[max(slices.IndexFunc(blocks, block.standsApart), 0)]; isProgram(first) {
		return string(first.code)
	}
	return ""
}

func (l *Language) opens(code string) bool {
	return slices.ContainsFunc(l.openings, func(opening string) bool { return strings.HasPrefix(code, opening) })
}

// normalise decodes a reply, and ends every line with "\n".
func normalise(reply string) (string, error) {
	text := decode.Text(reply)
	if decode.IsUTF16(reply) && strings.ContainsAny(text, "\ufffd\x00") {
		return "", errors.New("the input is damaged UTF-16, or UTF-32: convert it to UTF-8")
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), nil
}

// plainCode is the answer of a reply that has no block.
func plainCode(text string, start int, lang Language) (string, Language, error) {
	if start > 0 {
		text = strings.TrimLeft(strings.TrimLeft(text[start:], " "), "\n")
	}
	text = lang.syntax.cutAtStop(text)
	if strings.TrimSpace(text) == "" {
		return "", Language{}, errors.New("nothing to run: the input holds no code")
	}
	return text, lang, nil
}

// endsPlainCode is true of a lone fence after code, whose opening one was in the prompt.
func (b block) endsPlainCode() bool {
	followsCode := strings.TrimRight(b.intro, ")};") != b.intro
	isLone := b.info == "" && b.fence == ticks && !b.closed && b.intro != ""
	return isLone && (followsCode || len(bytes.TrimSpace(b.code)) == 0)
}

// standsApart is false of a name in tags within a sentence, and of tags around a fence.
func (b block) standsApart() bool { return !b.isWeak || !b.isInline && len(b.code) > 0 }

// divide also gives each weak block a label, and its code as it was meant.
func divide(blocks []block, fallback Language) (fenced, weak []block) {
	for _, b := range blocks {
		if !b.isWeak {
			fenced = append(fenced, b)
			continue
		}
		if b.isHTML {
			b.code = []byte(html.UnescapeString(string(b.code)))
		}
		b.info, b.code = cmp.Or(b.info, fallback.Name), dedent(b.code)
		weak = append(weak, b)
	}
	return fenced, weak
}

// dedent takes the first line's indentation off every line.
func dedent(code []byte) []byte {
	code = bytes.TrimLeft(code, "\n")
	margin := code[:len(code)-len(bytes.TrimLeft(code, " \t"))]
	return bytes.ReplaceAll(code[len(margin):], append([]byte("\n"), margin...), []byte("\n"))
}

// joinLabelled returns the code in the first wanted language to appear, among those of the best rank.
func joinLabelled(blocks []block, wanted []Language, choice Choice) (string, Language) {
	programs := make([][]byte, len(wanted))
	chosen := -1
	for _, b := range blocks {
		i := indexOf(wanted, b.label())
		if i < 0 || b.isSample(wanted[i]) || choice == First && programs[i] != nil {
			continue
		}
		if choice == Last {
			programs[i] = nil
		}
		programs[i] = append(programs[i], b.code...)
		if chosen < 0 || wanted[i].rank < wanted[chosen].rank {
			chosen = i
		}
	}
	if chosen < 0 {
		return "", Language{}
	}
	return string(programs[chosen]), wanted[chosen]
}

// label returns the language in an info string such as "python title=x", "{.python}" or "py:main.py".
func (b block) label() string {
	info := strings.TrimLeft(strings.TrimPrefix(b.info, "{code-cell}"), "{. \t")
	if end := strings.IndexAny(info, " \t{},:;[("); end >= 0 {
		info = info[:end]
	}
	info = strings.TrimPrefix(info, "language-")
	if _, extension, ok := strings.Cut(info, "."); ok && extension != "" {
		if '0' <= extension[0] && extension[0] <= '9' {
			return info[:len(info)-len(extension)-1] // python3.12
		}
		return extension // main.py
	}
	return info
}

// isSample reports whether b shows what a program does, or is empty, though it may be labelled as lang.
func (b block) isSample(lang Language) bool {
	code := bytes.TrimSpace(b.code)
	return len(code) == 0 || announcesOutput(b.intro) ||
		slices.ContainsFunc(lang.prompts, func(prompt string) bool { return bytes.HasPrefix(code, []byte(prompt)) })
}

// announcesOutput matches a line such as "**Expected output:**" or "This will print:", and
// not one that also speaks of something else, such as "Code to produce the output:".
func announcesOutput(line string) (announces bool) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(line),
		func(c rune) bool { return c == '_' || !isWordPart(c) }) {
		switch word {
		case "output", "outputs", "stdout", "stderr", "print", "prints":
			announces = true
		case "the", "this", "it", "which", "expected", "example", "sample", "console", "will", "would", "should", "is", "be":
		default:
			return false
		}
	}
	return announces
}

// dropCutFence removes the start of a closing fence at which the reply was cut off.
func (b *block) dropCutFence() {
	body := bytes.TrimSuffix(b.code, []byte("\n"))
	lastLine := bytes.LastIndexByte(body, '\n') + 1
	if last := bytes.TrimSpace(body[lastLine:]); !b.closed && len(last) > 0 && strings.HasPrefix(b.fence, string(last)) {
		b.code = b.code[:lastLine]
	}
}

// describe lists the first few labels.
func describe(blocks []block) string {
	const limit = 5
	var labels []string
	for _, b := range blocks[:min(len(blocks), limit)] {
		if label := b.label(); label != "" {
			labels = append(labels, fmt.Sprintf("%.20q", label))
		} else {
			labels = append(labels, "unlabelled")
		}
	}
	if len(blocks) > limit {
		labels = append(labels, "...")
	}
	return strings.Join(labels, ", ")
}
