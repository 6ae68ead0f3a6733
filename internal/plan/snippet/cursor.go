package snippet

import "strings"

// A cursor moves along one line of Markdown by columns, so that it can stop within a tab.
type cursor struct {
	rest   string
	column int // of rest
	spare  int // columns before rest that are left over from a tab
}

// peek returns the width of the white space ahead, and the text after it.
func (c cursor) peek() (indent int, text string) {
	start := c.column - c.spare
	for c.skipBlank() > 0 {
		continue
	}
	return c.column - start, c.rest
}

// skipBlank consumes a space or a tab, if one is next, and returns its width.
func (c *cursor) skipBlank() int {
	if c.rest == "" || !endsMarker(c.rest) {
		return 0
	}
	width := 1
	if c.rest[0] == '\t' {
		width = tabStop - c.column%tabStop
	}
	c.rest, c.column = c.rest[1:], c.column+width
	return width
}

// skipColumns consumes up to n columns of white space.
func (c *cursor) skipColumns(n int) {
	for ; n > 0; n-- {
		if c.spare == 0 {
			c.spare = c.skipBlank()
			if c.spare == 0 {
				return
			}
		}
		c.spare--
	}
}

// skipMarker consumes the indentation, then a marker of the given length.
func (c *cursor) skipMarker(indent, length int) {
	c.skipColumns(indent)
	c.rest, c.column = c.rest[length:], c.column+length
}

func (c *cursor) skipQuoteMarker() bool {
	indent, text := c.peek()
	if indent >= codeIndent || !strings.HasPrefix(text, ">") {
		return false
	}
	c.skipMarker(indent, 1)
	c.skipColumns(1)
	return true
}

// skipListMarker consumes the start of a list item. If there is none, the result has no width.
func (c *cursor) skipListMarker(inParagraph bool) container {
	const maxDigits = 9
	indent, text := c.peek()
	digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
	if indent >= codeIndent || digits == len(text) || digits > maxDigits || isRule(text) {
		return container{}
	}
	marks := "-+*"
	if digits > 0 {
		marks = ".)"
	}
	if !strings.Contains(marks, text[digits:digits+1]) || !endsMarker(text[digits+1:]) {
		return container{}
	}
	item := *c
	item.skipMarker(indent, digits+1)
	gap, content := item.peek()
	// Only an item with content, and numbered 1 if at all, interrupts a paragraph.
	if inParagraph && (content == "" || digits > 0 && strings.TrimLeft(text[:digits], "0") != "1") {
		return container{}
	}
	if content == "" || gap > codeIndent {
		gap = 1
	}
	item.skipColumns(gap)
	*c = item
	return container{width: indent + digits + 1 + gap, empty: content == ""}
}
