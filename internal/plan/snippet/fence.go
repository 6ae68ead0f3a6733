package snippet

import "strings"

const (
	tabStop    = 4
	codeIndent = 4  // at this indentation, CommonMark's markers lose their meaning
	maxNesting = 16 // of quotes and lists; it keeps the scan linear
	maxBlocks  = 10_000
)

// A block is a fenced code block.
type block struct {
	offset int    // of the opening fence
	fence  string // the opening run of backticks or tildes
	indent int    // of that run, within its container
	info   string
	intro  string // the text of the line before
	code   []byte
	closed bool
}

// A container is an open block quote or list item.
type container struct {
	width int  // the indentation that continues a list item; 0 for a quote
	empty bool // an item with nothing in it yet
}

// A scanner follows as much of CommonMark's block structure as decides where fences are.
// It departs from CommonMark twice, because models do: a fence opens at any indentation,
// and HTML tags hide nothing.
type scanner struct {
	blocks      []block
	containers  []container
	inFence     bool // the last of blocks is open
	inParagraph bool
	lastText    string
}

// scanFences returns the fenced blocks of a text whose lines end in "\n". It stops once past maxBlocks.
func scanFences(text string) []block {
	var s scanner
	offset := 0
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		offset += len(line)
		s.scanLine(cursor{rest: line}, offset)
		offset++
		if len(s.blocks) > maxBlocks {
			break
		}
	}
	return s.blocks
}

// scanLine takes one line, which ends at the offset end.
func (s *scanner) scanLine(line cursor, end int) {
	depth := s.continueContainers(&line)
	if s.inFence && depth == len(s.containers) {
		s.continueFence(line)
		return
	}
	s.inFence = false
	depth = s.openContainers(&line, depth)

	indent, text := line.peek()
	fence, info := cutFence(text)
	switch {
	case fence != "":
		s.blocks = append(s.blocks,
			block{offset: end - len(text), fence: fence, indent: indent, info: info, intro: s.lastText})
		s.inFence, s.inParagraph, s.lastText = true, false, ""
	case text == "":
		s.inParagraph = false
	default:
		s.lastText = text
		underline := s.inParagraph && depth == len(s.containers) && isUnderline(text)
		if indent < codeIndent && (underline || isRule(text) || isHeading(text)) {
			s.inParagraph = false
		} else if s.inParagraph {
			return // a paragraph goes on even without its containers' markers
		} else {
			s.inParagraph = indent < codeIndent
		}
	}
	s.containers = s.containers[:depth]
}

// continueContainers consumes the markers of open containers, and returns how many go on.
func (s *scanner) continueContainers(line *cursor) int {
	for i, c := range s.containers {
		if c.width > 0 && !c.empty && line.rest == "" && line.spare == 0 {
			continue // the common blank line, which has nothing to consume
		}
		indent, text := line.peek()
		switch {
		case c.width == 0:
			if !line.skipQuoteMarker() {
				return i
			}
		case text == "" && c.empty, text != "" && indent < c.width:
			return i
		default:
			line.skipColumns(c.width)
			s.containers[i].empty = false
		}
	}
	return len(s.containers)
}

// openContainers consumes the markers of new containers inside the first depth, and returns the new depth.
func (s *scanner) openContainers(line *cursor, depth int) int {
	for ; depth < maxNesting; depth++ {
		var c container
		if !line.skipQuoteMarker() {
			c = line.skipListMarker(s.inParagraph && depth == len(s.containers))
			if c.width == 0 {
				break
			}
		}
		s.containers = append(s.containers[:depth], c)
		s.inParagraph = false
	}
	return depth
}

func (s *scanner) continueFence(line cursor) {
	b := &s.blocks[len(s.blocks)-1]
	limit := codeIndent
	if b.indent >= codeIndent {
		limit += b.indent
	}
	indent, text := line.peek()
	if fence, info := cutFence(text); indent < limit && info == "" && strings.HasPrefix(fence, b.fence) {
		b.closed, s.inFence = true, false
		return
	}
	line.skipColumns(b.indent)
	b.code = append(b.code, "   "[:line.spare]...)
	b.code = append(append(b.code, line.rest...), '\n')
}

// cutFence splits a fence line into its run and its info string. The run is "" for any other line.
func cutFence(text string) (fence, info string) {
	if !strings.HasPrefix(text, "```") && !strings.HasPrefix(text, "~~~") {
		return "", ""
	}
	info = strings.TrimLeft(text, text[:1])
	if text[0] == '`' && strings.Contains(info, "`") {
		return "", "" // inline code
	}
	return text[:len(text)-len(info)], strings.Trim(info, " \t")
}

func isRule(text string) bool {
	mark := text[:1]
	return strings.Contains("-*_", mark) && strings.Trim(text, mark+" \t") == "" && strings.Count(text, mark) >= 3
}

func isUnderline(text string) bool {
	return (text[0] == '=' || text[0] == '-') && strings.Trim(strings.TrimLeft(text, text[:1]), " \t") == ""
}

func isHeading(text string) bool {
	title := strings.TrimLeft(text, "#")
	level := len(text) - len(title)
	return 1 <= level && level <= 6 && endsMarker(title)
}

func endsMarker(rest string) bool { return rest == "" || rest[0] == ' ' || rest[0] == '\t' }
