package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/gojail/gojail/internal/front/request"
	"github.com/gojail/gojail/internal/text/decode"
)

// A client has patience for its headers, and for each stride of a request or a reply.
const (
	patience = 10 * time.Second
	stride   = 1 << 20
)

// An exchange is one request and its reply. Its ctx ends when the client has left.
type exchange struct {
	http.ResponseWriter
	ctx     context.Context
	request *http.Request
	control *http.ResponseController
	atEnd   func()
	isBegun bool
}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{ResponseWriter: w, ctx: r.Context(), request: r, control: http.NewResponseController(w), atEnd: func() {}}
	// The server itself reads a body that was refused, and sends what has no body.
	_, _ = x.control.SetReadDeadline(time.Now().Add(patience)), x.control.SetWriteDeadline(time.Now().Add(patience))
	return x
}

func (x *exchange) end() { x.atEnd() }

func (x *exchange) readBody(t *ticket) (_ []byte, status int, err error) {
	var body bytes.Buffer
	tooLong := fmt.Errorf("the request is refused: %w", request.ErrTooLong)
	if x.request.ContentLength > request.MaxSize {
		return nil, http.StatusRequestEntityTooLarge, tooLong
	}
	for err = t.add(1, 0); err == nil; {
		var n int64
		_ = x.control.SetReadDeadline(time.Now().Add(patience))
		n, err = io.CopyN(&body, x.request.Body, stride)
		if busy := t.add(0, n); busy != nil {
			err = busy
		} else if body.Len() > request.MaxSize {
			return nil, http.StatusRequestEntityTooLarge, tooLong
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		_ = x.control.SetReadDeadline(time.Time{}) // or it would pass for the client's leaving
		return decode.Text(body.Bytes()), 0, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, http.StatusRequestTimeout, fmt.Errorf("the request came too slowly: each MiB has %v", patience)
	}
	return nil, http.StatusBadRequest, err
}

// begin does nothing if the reply has begun.
func (x *exchange) begin(status int, contentType string) {
	if !x.isBegun {
		x.isBegun = true
		x.Header().Set("Content-Type", contentType)
		x.Header().Set("X-Content-Type-Options", "nosniff")
		x.WriteHeader(status)
	}
}

func (x *exchange) Write(data []byte) (written int, _ error) {
	for part := range slices.Chunk(data, stride) {
		_ = x.control.SetWriteDeadline(time.Now().Add(patience))
		n, err := x.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (x *exchange) reply(status int, value any) {
	x.begin(status, "application/json")
	_ = json.NewEncoder(x).Encode(value) // only a client that has gone can fail it
}
