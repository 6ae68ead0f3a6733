//go:build !lean

package egress

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// scrubs reports whether the server may know a value, and so could repeat it.
func (e *exchange) scrubs() bool { return e.asked.method != "" && len(e.forms) > 0 }

// askForReadableReply leaves the server only the compression that scrubBody can undo. It cannot undo a range of
// a compressed body, and the compressed length that HEAD gets would tell a good guess at a value from a bad one.
func askForReadableReply(request *http.Request) {
	coding, header := "identity", request.Header
	isWhole := header["Range"] == nil && !strings.EqualFold(request.Method, http.MethodHead)
	if isWhole && strings.Contains(strings.Join(header["Accept-Encoding"], ","), "gzip") {
		coding = "gzip"
	}
	header.Set("Accept-Encoding", coding)
	header.Del("Sec-WebSocket-Extensions")
}

func (e *exchange) scrubHead(response *http.Response) {
	response.Status = scrubText(e.forms, response.Status)
	for name, fields := range response.Header {
		for i := range fields {
			fields[i] = scrubText(e.forms, fields[i])
		}
		for _, f := range e.forms { // a name has lost its case
			if len(name) >= len(f.text) && strings.Contains(strings.ToLower(name), strings.ToLower(string(f.text))) {
				delete(response.Header, name)
			}
		}
	}
}

// scrubBody sends a compressed body on without its compression.
func (e *exchange) scrubBody(response *http.Response) error {
	if response.Body == http.NoBody {
		return nil
	}
	body := io.Reader(response.Body)
	open := func() (io.Reader, error) { return body, nil }
	coding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ","))
	switch coding {
	case "", "identity":
		coding = ""
	case "gzip", "x-gzip":
		open = func() (io.Reader, error) { return gzip.NewReader(body) }
	case "deflate":
		open = func() (io.Reader, error) { return zlib.NewReader(body) }
	default:
		return errors.New("its reply has a compression that was not asked for, and so cannot be searched for secrets")
	}
	if coding != "" {
		for _, name := range [...]string{"Content-Encoding", "Content-Length", "Content-MD5", "Content-Digest"} {
			response.Header.Del(name)
		}
		response.ContentLength, response.TransferEncoding = -1, []string{"chunked"}
	}
	response.Body = io.NopCloser(&scrubbedBody{open: sync.OnceValues(open), scrubber: scrubber{forms: e.forms}})
	return nil
}

type scrubbedBody struct {
	open func() (io.Reader, error) // may wait for the first bytes, which the head must not
	scrubber
	ready []byte
	err   error
}

// Read drops what it has held back if the body breaks off.
func (b *scrubbedBody) Read(p []byte) (int, error) {
	from, err := b.open()
	for b.err = cmp.Or(b.err, err); len(b.ready) == 0 && b.err == nil && len(p) > 0; {
		var n int
		n, b.err = from.Read(p)
		b.ready = b.pass(p[:n], errors.Is(b.err, io.EOF))
	}
	n := copy(p, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	return n, b.err
}
