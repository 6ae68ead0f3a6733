package mcp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/text/units"
)

// What a client can make the server hold. docs/mcp.md lists these.
var (
	maxRuns       = amount{1024, maxMessage} // waiting or running; more are refused
	maxErrands    = amount{64, 1 << 20}      // all other requests; these end soon, so the input waits for them
	unreadToStart = amount{1024, 16 << 20}   // with more replies unread, no run starts
	unreadToRead  = amount{16384, 64 << 20}  // with more, the input waits
)

// lastReplies is how long a client that has closed stdin has to take what it is owed.
const lastReplies = time.Second

// A transport is MCP's stdio transport. The SDK's own queues without limit, and hangs up at the first
// bad line, which would lose every session.
type transport struct {
	input  *bufio.Reader
	output io.Writer
	outbox chan []byte
	ended  chan error // gets nil when the input ends

	runs, errands, unread tally
	initialized           bool

	mutex   sync.Mutex
	pending map[jsonrpc.ID]pendingCall
}

// A pendingCall is a request that the SDK has, and has not answered.
type pendingCall struct {
	tally     *tally
	size      int
	canceled  bool
	stateless bool // of revision 2026-07-28 or later, which gives a canceled call no reply
}

func (c pendingCall) release() {
	if c.tally != nil {
		c.tally.remove(c.size)
	}
}

func newTransport(input io.Reader, output io.Writer) *transport {
	return &transport{
		input: bufio.NewReaderSize(input, 64<<10), output: output,
		outbox:  make(chan []byte, 2*unreadToRead.count), // so that no handler waits for the client
		ended:   make(chan error, 1),
		pending: map[jsonrpc.ID]pendingCall{},
	}
}

func (t *transport) Connect(context.Context) (mcp.Connection, error) {
	go t.deliver()
	return t, nil
}

func (*transport) SessionID() string { return "" }
func (*transport) Close() error      { return nil }

func (t *transport) end(err error) {
	select {
	case t.ended <- err:
	default:
	}
}

// Read returns the next message for the SDK, and answers those before it that are refused.
func (t *transport) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		t.unread.awaitRoom(ctx, 0, unreadToRead)
		line, err := readLine(t.input, maxMessage)
		if err != nil && line.size == 0 {
			t.endInput(ctx, err)
			return nil, err
		}
		request, problem := line.decode()
		var wanted bool
		switch {
		case problem != nil:
			t.refuse(errorReply(line.id.value, problem))
		case request == nil:
		case request.IsCall():
			wanted = t.admit(ctx, request, line.size)
		default:
			wanted = t.heed(request)
		}
		if wanted {
			return request, nil
		}
	}
}

func (t *transport) endInput(ctx context.Context, err error) {
	if !errors.Is(err, io.EOF) {
		t.end(fmt.Errorf("cannot read from the client: %w", err))
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastReplies)
	defer cancel()
	t.errands.awaitEmpty(ctx)
	t.unread.awaitEmpty(ctx)
	t.end(nil)
}

// admit counts a request until it is answered, or refuses it.
func (t *transport) admit(ctx context.Context, request *jsonrpc.Request, size int) bool {
	t.mutex.Lock()
	_, inUse := t.pending[request.ID]
	t.mutex.Unlock()
	if inUse { // a reply with this id would pass for the earlier request's
		t.refuse(errorReply(nil, invalid("an unanswered request has the same id: give each request its own")))
		return false
	}
	var params struct {
		Name string
		Meta struct {
			Revision string `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(request.Params, &params) // the SDK reports what is wrong with them
	call := pendingCall{tally: &t.errands, size: size, stateless: params.Meta.Revision >= "2026-07-28"}
	if request.Method == "tools/call" && params.Name != closeTool && params.Name != stopTool {
		call.tally = &t.runs
		if fits, _ := t.runs.room(size, maxRuns); !fits {
			t.refuse(busyReply(request.ID))
			return false
		}
	} else {
		t.errands.awaitRoom(ctx, size, maxErrands)
	}
	call.tally.add(size)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.pending[request.ID] = call
	return true
}

// busyReply is a tool's failure, not the protocol's, so that the model gets to read it.
func busyReply(id jsonrpc.ID) object {
	result, _ := answer(failure(fmt.Errorf(
		"the server is busy: it holds at most %d calls, of %s in all; send this one again when others have ended",
		maxRuns.count, units.FormatSize(int64(maxRuns.bytes)))))
	return object{"jsonrpc": "2.0", "id": id.Raw(), "result": object{
		"resultType": "complete", "isError": true,
		"content": result.Content, "structuredContent": result.StructuredContent,
	}}
}

// heed reports whether a notification changes anything. The rest would only fill the SDK's queue.
func (t *transport) heed(notification *jsonrpc.Request) (matters bool) {
	switch notification.Method {
	case "notifications/initialized":
		matters, t.initialized = !t.initialized, true
	case "notifications/cancelled":
		var params struct{ RequestID json.RawMessage }
		_ = json.Unmarshal(notification.Params, &params)                             // without an id it matches no call
		notification.Params = fmt.Appendf(nil, `{"requestId":%s}`, params.RequestID) // the reason can be of any size
		matters = t.markCanceled(parseID(params.RequestID))
	}
	return matters
}

func (t *transport) markCanceled(id jsonrpc.ID) (isNews bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	call, ok := t.pending[id]
	if !ok || call.canceled {
		return false
	}
	call.canceled = true
	t.pending[id] = call
	return true
}

// Write queues a message of the SDK's.
func (t *transport) Write(_ context.Context, message jsonrpc.Message) error {
	var call pendingCall
	if reply, ok := message.(*jsonrpc.Response); ok {
		t.mutex.Lock()
		call = t.pending[reply.ID]
		delete(t.pending, reply.ID)
		t.mutex.Unlock()
	}
	text, err := jsonrpc.EncodeMessage(message)
	if err != nil || call.canceled && call.stateless {
		call.release()
		return err
	}
	t.send(text, call)
	return nil
}

func (t *transport) refuse(reply any) {
	text, _ := json.Marshal(reply) // it holds only strings and numbers
	t.send(text, pendingCall{})
}

func (t *transport) send(text []byte, answered pendingCall) {
	text = append(text, '\n')
	t.unread.add(len(text)) // first, so that endInput always finds the call in one tally
	answered.release()      // before the reply, upon which a client may send another call at once
	t.outbox <- text
}

func (t *transport) deliver() {
	for text := range t.outbox {
		if _, err := t.output.Write(text); err != nil {
			t.end(fmt.Errorf("cannot answer the client: %w", err))
			return
		}
		t.unread.remove(len(text))
	}
}
