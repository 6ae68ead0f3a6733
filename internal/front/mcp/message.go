package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"math"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/gojail/gojail/internal/text/units"
)

const maxMessage = 64 << 20

// A line is what the client sent as one message.
type line struct {
	text  []byte // cut short if the line is over the limit
	size  int
	limit int
	id    idFinder
}

func readLine(reader *bufio.Reader, limit int) (line, error) {
	l := line{limit: limit}
	for {
		part, err := reader.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		l.id.scan(part)
		l.size += len(part)
		if l.size <= limit {
			l.text = append(l.text, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return l, err
		}
	}
}

// decode returns the line's request, or why it is refused. A blank line or a reply gives neither:
// this server asks nothing.
func (l line) decode() (*jsonrpc.Request, *jsonrpc.Error) {
	text := bytes.TrimSpace(l.text)
	switch {
	case l.size > l.limit:
		return nil, invalid("the message is over the limit of " + units.FormatSize(int64(l.limit)) +
			": pass large data in a volume")
	case len(text) == 0:
		return nil, nil
	case !json.Valid(text):
		const advice = "the line is not JSON: send one JSON-RPC message on each line"
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: advice}
	}
	message, _ := jsonrpc.DecodeMessage(text)
	switch message := message.(type) {
	case *jsonrpc.Request:
		if l.id.found && !sameID(l.id.value, message.ID) {
			return nil, invalid("the request's id cannot be repeated in a reply: use a string or a 64-bit integer")
		}
		return message, nil
	case *jsonrpc.Response:
		if message.Result != nil || message.Error != nil {
			return nil, nil
		}
	}
	return nil, invalid("the line is not one JSON-RPC 2.0 message, such as " +
		`{"jsonrpc": "2.0", "id": 1, "method": "ping"}`)
}

func invalid(text string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: text}
}

// sameID is false where the SDK would round an id, or take a null one for a notification's.
func sameID(sent any, decoded jsonrpc.ID) bool {
	if number, ok := sent.(json.Number); ok {
		value, _ := number.Float64()
		integer, _ := decoded.Raw().(int64)
		return value == float64(integer)
	}
	return sent != nil
}

// parseID returns an id that is not valid if text is none.
func parseID(text []byte) jsonrpc.ID {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	id, _ := jsonrpc.MakeID(value)
	return id
}

// errorReply leaves out an id that is nil: MCP, unlike plain JSON-RPC, forbids null.
func errorReply(id any, problem *jsonrpc.Error) any {
	return struct {
		Version string         `json:"jsonrpc"`
		ID      any            `json:"id,omitempty"`
		Error   *jsonrpc.Error `json:"error"`
	}{"2.0", id, problem}
}

// An idFinder picks the id out of a message that may be broken, or too long to hold. It cannot stop at
// the message's start, since the official clients put the id last.
type idFinder struct {
	found bool
	value any // a string or a whole json.Number; nil if a reply cannot repeat the id

	depth                 int
	quoted, escaped, done bool
	member                []byte // the start of the outermost object's current member
}

func (f *idFinder) scan(part []byte) {
	const maxMember = 4 << 10
	for _, c := range part {
		outermost := f.depth == 1 && !f.quoted
		switch {
		case f.done:
			return
		case f.escaped:
			f.escaped = false
		case f.quoted:
			f.escaped, f.quoted = c == '\\', c != '"'
		case c == '"':
			f.quoted = true
		case outermost && (c == ',' || c == '}'):
			if len(f.member) < maxMember {
				f.examine()
			}
			f.member, f.done = f.member[:0], f.found || c == '}'
			continue
		case c == '{' || c == '[':
			f.depth++
			if f.depth == 1 {
				f.member = f.member[:0]
				continue
			}
		case c == '}' || c == ']':
			f.depth--
		}
		if len(f.member) < maxMember {
			f.member = append(f.member, c)
		}
	}
}

func (f *idFinder) examine() {
	key, value, _ := bytes.Cut(f.member, []byte(":"))
	f.found = string(bytes.TrimSpace(key)) == `"id"`
	if !f.found || !json.Valid(value) {
		return
	}
	var id any
	_ = json.Unmarshal(value, &id) // a number that is out of range leaves it nil
	switch id := id.(type) {
	case string:
		f.value = id
	case float64:
		if id == math.Trunc(id) {
			f.value = json.Number(bytes.TrimSpace(value))
		}
	}
}
