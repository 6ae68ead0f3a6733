package snippet

import (
	"slices"
	"strings"
)

// What models write that CommonMark does not allow. Each rule holds only outside the program's strings.

const (
	ticks = "```"
	// maxOverruns keeps the scan linear: a string that is left open is followed to the end of the text.
	maxOverruns = 16
)

// codeTags stand for a fence in agents' prompts.
var codeTags = [...]string{"code", "python", "execute", "execute_ipython"}

// stops are what is left of a stop sequence, or of the end of a block that the prompt had opened.
var stops = [...]string{
	ticks, "</code>", "<end_code>", "<end_action>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|end|>", "</s>",
}

// trimStops returns a line without the stops that end it.
func trimStops(line string) string {
	for {
		rest := strings.TrimRight(line, " \t")
		i := slices.IndexFunc(stops[:], func(stop string) bool { return strings.HasSuffix(rest, stop) })
		if i < 0 {
			return line
		}
		line = strings.TrimSuffix(rest, stops[i])
	}
}

// cutAtStop ends plain code at its first line that ends in a stop.
func (s syntax) cutAtStop(code string) string {
	program, offset := reading{syntax: s, text: code}, 0
	for line := range strings.Lines(code) {
		text := strings.TrimSuffix(line, "\n")
		if kept := len(trimStops(text)); kept < len(text) && !program.quotes(offset+kept) && !program.isLost {
			return code[:offset+kept]
		}
		offset += len(line)
	}
	return code
}

func (s *scanner) beginReading(from int) {
	b := &s.blocks[len(s.blocks)-1]
	i := indexOf(s.languages, b.label())
	if b.info == "" && len(s.languages) > 0 && (len(s.blocks) == 1 || b.isWeak) {
		i = 0
	}
	s.program = nil
	if i >= 0 && s.overruns < maxOverruns {
		s.program = &reading{syntax: s.languages[i].syntax, text: s.text, start: from, end: from}
	}
}

// beginSloppyBlock looks in a line of prose for a tag, or a fence that does not have the line to itself.
func (s *scanner) beginSloppyBlock(text string, indent, end int) bool {
	if len(s.languages) == 0 || !strings.ContainsAny(text, "`<") {
		return false
	}
	b, code, found := s.cutSloppyFence(text)
	if !found {
		b, code, found = cutTag(text)
	}
	if !found {
		return false
	}
	if b.offset == 0 {
		b.indent = indent
	} else if !b.isHTML {
		s.lastText = strings.TrimSpace(text[:b.offset])
	}
	b.offset += end - len(text)
	b.isInline = strings.TrimSpace(code) != ""
	s.beginBlock(b, end-len(code))
	if b.isInline {
		s.addCode("", strings.TrimLeft(code, " "), end)
	}
	if b.isWeak && b.fence == ticks {
		s.endBlock(end)
	}
	return true
}

// cutSloppyFence takes "Here it is: ```python", and a whole block on one line.
func (s *scanner) cutSloppyFence(text string) (b block, code string, found bool) {
	before, rest, found := strings.Cut(text, ticks)
	label, code, _ := strings.Cut(rest, " ")
	b = block{offset: len(before), fence: ticks, info: label, isWeak: strings.Contains(rest, ticks)}
	if indexOf(s.languages, label) < 0 {
		b.info = ""
		return b, rest, found && before == "" && b.isWeak && trimStops(rest) != rest
	}
	return b, code, b.isWeak || strings.TrimSpace(code) == ""
}

// cutTag takes an opening tag that begins or ends its line, or is closed on it.
func cutTag(text string) (b block, code string, found bool) {
	for _, name := range codeTags {
		before, rest, _ := strings.Cut(text, "<"+name)
		attributes, code, isTag := strings.Cut(rest, ">")
		if !isTag || attributes != "" && attributes[0] != ' ' || opensQuote(before) {
			continue
		}
		b = block{offset: len(before), fence: "</" + name + ">", isWeak: true, isHTML: before == "<pre>"}
		if _, value, isLabelled := strings.Cut(attributes, "="); isLabelled {
			b.info = strings.Trim(value, `"' `)
		}
		return b, code, before == "" || b.isHTML || strings.TrimSpace(code) == "" || strings.Contains(code, b.fence)
	}
	return b, "", false
}

// takeCodeAfterLabel tells "```python import os" from a label with attributes.
func (s *scanner) takeCodeAfterLabel(end int) {
	b := &s.blocks[len(s.blocks)-1]
	label, code, _ := strings.Cut(b.info, " ")
	i := indexOf(s.languages, label)
	if i >= 0 && s.languages[i].opens(code) {
		b.info = label
		s.beginReading(b.offset + len(b.fence))
		s.addCode("", code, end)
	}
}

// takeLateLabel takes a label that is on the line after its fence.
func (s *scanner) takeLateLabel(text string, end int) bool {
	b := &s.blocks[len(s.blocks)-1]
	if s.program == nil || b.info != "" || len(b.code) > 0 || indexOf(s.languages, text) < 0 {
		return false
	}
	b.info = text
	s.beginReading(end)
	return true
}

// isOutdented is true of code that goes on to the left of its list item.
func (s *scanner) isOutdented(line cursor, depth, end int) bool {
	b := &s.blocks[len(s.blocks)-1]
	if s.program == nil || s.containers[depth].width == 0 {
		return false
	}
	if len(b.code) == 0 {
		s.containers, b.indent = s.containers[:depth], 0
		return true
	}
	return s.program.isCertain() && s.program.quotes(end-len(line.rest))
}

// isNestedFence is true within a string that holds whole blocks, as a prompt does. One that was left
// open by mistake ends within a later block instead.
func (s *scanner) isNestedFence(offset int) bool {
	if offset < s.nestedTo {
		return true
	}
	if s.program == nil || !s.program.isCertain() || !s.program.quotes(offset) {
		return false
	}
	quoted := s.text[offset:s.program.end]
	if last := strings.LastIndex(quoted, ticks); last < 0 || !startsWithWord(quoted[last+len(ticks):]) {
		s.nestedTo = s.program.end
	}
	return offset < s.nestedTo
}

// beginsNextBlock is true of a fence that shows that the open block was never closed.
func (s *scanner) beginsNextBlock(text string, end int) bool {
	fence, _ := cutFence(text)
	if s.program == nil || !strings.HasPrefix(fence, ticks) || s.program.quotes(end-len(text)) {
		return false
	}
	return startsWithWord(text[len(fence):]) || s.blocks[len(s.blocks)-1].isWeak
}

// findSloppyEnd returns where in a line of code its block ends, or -1.
func (s *scanner) findSloppyEnd(line string, end int) int {
	b, start := &s.blocks[len(s.blocks)-1], end-len(line)
	if s.program == nil {
		if b.isWeak {
			return strings.Index(line, b.fence)
		}
		return -1
	}
	margin, stop := len(line)-len(strings.TrimLeft(line, " \t")), len(trimStops(line))
	for at := margin; at <= stop && at < len(line); at++ {
		isOwnEnd := b.isWeak && strings.HasPrefix(line[at:], b.fence)
		// In the middle of another language's line, a fence may be part of a regular expression.
		isFence := strings.HasPrefix(line[at:], ticks) && (at == margin || s.program.isCertain())
		if (isOwnEnd || isFence || at == stop) && !s.program.quotes(start+at) {
			return at
		}
	}
	if stop < len(line) && s.program.quotes(start+stop) && s.program.isInComment() && !s.isClosedAfter(end) {
		return stop
	}
	return -1
}

// isClosedAfter reports whether the next fence from an offset on is a closing one.
func (s *scanner) isClosedAfter(offset int) bool {
	if s.nextFence < offset {
		before, _, _ := strings.Cut(s.text[offset:], ticks)
		s.nextFence = offset + len(before)
	}
	return s.nextFence < len(s.text) && !startsWithWord(s.text[s.nextFence+len(ticks):])
}

func startsWithWord(text string) bool { return text != "" && isWordPart(rune(text[0])) }
