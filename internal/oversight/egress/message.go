//go:build !lean

package egress

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// net/http parses each message and writes it afresh, so no framing is passed on as it came. Its Server is not used:
// that cannot word a status line, refuses without telling us, and cancels for a client that only finished sending.

const (
	maxHead   = 64 << 10
	maxFields = 512
)

// malformed is what is wrong with the bytes of a message. Unlike net/http's errors it quotes none,
// since they may hold credentials.
type malformed string

func (m malformed) Error() string { return "malformed HTTP: " + string(m) }

const errAmbiguous = malformed("a head that is invalid or ambiguous")

// awaitHead returns a whole head, which stays in the buffer. net/http alone would read and keep any amount.
func (l *link) awaitHead() ([]byte, error) {
	for size, lines := 1, 0; lines <= 1+maxFields; size++ {
		if size > maxHead {
			return nil, malformed("a header larger than 64 KiB")
		}
		head, err := l.in.Peek(size)
		if err != nil {
			return nil, err
		}
		lineEnds := head[size-1] == '\n'
		switch {
		// Other protocols need never send a line end, or an empty line.
		case !httpguts.IsTokenRune(rune(head[0])), lineEnds && lines == 0 && !bytes.Contains(head, []byte("HTTP/1.")):
			return nil, malformed("no HTTP/1.0 or HTTP/1.1 in the first line")
		case bytes.HasSuffix(head, []byte("\n\r\n")), bytes.HasSuffix(head, []byte("\n\n")):
			return head, nil
		case lineEnds:
			lines++
		}
	}
	return nil, malformed("a header of more than 512 fields")
}

// readRequest leaves the Host header in Host, even beside a whole URL, where net/http would drop it.
func (l *link) readRequest() (*http.Request, error) {
	head, err := l.awaitHead()
	if err != nil {
		return nil, err
	}
	_, fields, _ := bytes.Cut(head, []byte("\n"))
	header, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader() // a fault shows next
	request, err := http.ReadRequest(l.in)
	if errors.As(err, new(*url.Error)) {
		return nil, malformed("an invalid URL, such as one with a stray %")
	}
	if err != nil || request.ProtoMajor != 1 || !hasValidNames(request.Header) {
		return nil, errAmbiguous
	}
	request.Host = header.Get("Host")
	return request, nil
}

func (l *link) readResponse(request *http.Request) (*http.Response, error) {
	if _, err := l.awaitHead(); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(l.in, request)
	if err != nil || response.StatusCode < http.StatusContinue || !hasValidNames(response.Header) {
		return nil, errAmbiguous
	}
	return response, nil
}

// hasValidNames finds the one flaw that net/http's parser lets by: a space before the colon.
func hasValidNames(header http.Header) bool {
	for name := range header {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	return true
}

// send writes a request or response, given its Write, Body and Trailer. The body streams, and the trailer is dropped.
func send(to io.Writer, write func(io.Writer) error, body *io.ReadCloser, trailer *http.Header) error {
	out := bufio.NewWriter(to)
	streamed := &streamedBody{from: *body, out: out, trailer: trailer}
	*trailer = nil
	if *body != nil && *body != http.NoBody {
		*body = io.NopCloser(streamed) // closing would wait for the rest
	}
	// Given a ByteWriter, net/http adds no buffer of its own. ReadFrom is hidden, since a read flushes under it.
	err := write(struct {
		io.Writer
		io.ByteWriter
	}{out, out})
	return cmp.Or(streamed.err, err, out.Flush())
}

// streamedBody sends on what was written before it waits for more.
type streamedBody struct {
	from    io.Reader
	out     *bufio.Writer
	trailer *http.Header
	err     error // set if the bytes are at fault, and not the connection
}

func (b *streamedBody) Read(p []byte) (int, error) {
	if err := b.out.Flush(); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p)
	*b.trailer = nil
	if err != nil && err != io.EOF && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.As(err, new(net.Error)) {
		b.err = malformed("a broken chunk or trailer")
	}
	return n, err
}

// dropHopByHop removes the fields that concern only the connection on which they came.
func dropHopByHop(header http.Header) {
	const always = ",Connection,Keep-Alive,TE,Upgrade,Proxy-Connection," +
		"Proxy-Authorization,Proxy-Authenticate,Proxy-Authentication-Info"
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ",")+always, ",") {
		header.Del(strings.TrimSpace(name))
	}
}
