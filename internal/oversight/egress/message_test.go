package egress

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
)

const (
	post      = "POST http://a.ok.test/ HTTP/1.1\r\n"
	isChunked = "Transfer-Encoding: chunked\r\n"
	chunked   = post + isChunked + "\r\n"

	sentHead = " HTTP/1.1\r\nHost: a.ok.test\r\nConnection: close\r\n"
	sentAB   = "POST /" + sentHead + isChunked + "\r\n2\r\nab\r\n0\r\n\r\n"
)

// forwarded maps what a client sends to all that the server gets.
var forwarded = map[string]string{
	"GET http://a.ok.test HTTP/1.0\n\n":                "GET /" + sentHead + "\r\n",
	get("http://a.ok.test/%2f/../{%7E}|é?a;b=%zz&"):    "GET /%2f/../{%7E}|é?a;b=%zz&" + sentHead + "\r\n",
	get("http://a.ok.test//evil.test/%2f?"):            "GET //evil.test/%2f?" + sentHead + "\r\n",
	get("http://a.ok.test/", "x-a: 1", "X-A: 2", " 3"): "GET /" + sentHead + "X-A: 1\r\nX-A: 2 3\r\n\r\n",
	get("http://a.ok.test/", "Connection: a, Host", "A: 1", "TE: trailers", "Proxy-Connection: x", "Forwarded: y"): "" +
		"GET /" + sentHead + "Forwarded: y\r\n\r\n",

	post + "content-length: \t2 \r\nContent-Length: 2\r\n\r\nab": "POST /" + sentHead + "Content-Length: 2\r\n\r\nab",
	"PUT http://a.ok.test/ HTTP/1.0\r\n" + isChunked + "\r\n":    "PUT /" + sentHead + "Content-Length: 0\r\n\r\n",

	chunked + "2;x=y\r\nab\r\n0\r\n\r\n":                                                sentAB,
	post + "Content-Length: 3\r\n" + isChunked + "\r\n2\r\nab\r\n0\r\n\r\n":             sentAB,
	post + "Trailer: X\r\n" + isChunked + "\r\n2\r\nab\r\n0\r\nX: y\r\nHost: b\r\n\r\n": sentAB,
}

var refusedHeads = []string{
	"\r\n" + post, "GET  http://a.ok.test/ HTTP/1.1\r\n", "GET http://a.ok.test/\tx HTTP/1.1\r\n",
	"GET http://a.ok.test/\r\n", "GET http://a.ok.test/HTTP/1. HTTP/2.0\r\n", "G(T http://a.ok.test/ HTTP/1.1\r\n",
	"GET http://u:secret@a.ok.test/100% HTTP/1.1\r\n", "GET http:a.ok.test HTTP/1.1\r\n",
	post + "Host: a.ok.test\r\nhost: b\r\n", post + "Content-Length : 1\r\n", post + " secret\r\n", post + ": y\r\n",
	post + "X: y\rHost: b\r\n", post + "X: secret\x00\r\n",
	post + "Content-Length: 1\r\nContent-Length: 2\r\n", post + "Content-Length: 1, 1\r\n",
	post + "Content-Length: +1\r\n", post + "Content-Length: -2\r\n", post + "Content-Length:\r\n",
	post + "Content-Length: 18446744073709551617\r\n",
	post + "Transfer-Encoding: gzip, chunked\r\n", post + "Transfer-Encoding: chun\u212aed\r\n",
	post + isChunked + isChunked,
}

var brokenChunks = []string{
	"1\na\r\n0\r\n\r\n", "1\r\na\n0\r\n\r\n", "1\r\nab\r\n0\r\n\r\n", "0x1\r\na\r\n0\r\n\r\n", "-1\r\n",
	"1ffffffffffffffff\r\n", "1;\r\r\na\r\n0\r\n\r\n", "0\r\nX: " + strings.Repeat("x", maxHead) + "\r\n\r\n",
}

// recorder is a server that answers one whole request, and reports all the bytes of each connection.
func recorder(received chan<- string) func(*rig) {
	return servedBy(func(conn net.Conn) {
		var all bytes.Buffer
		in := bufio.NewReader(io.TeeReader(conn, &all))
		request, err := http.ReadRequest(in)
		if err == nil {
			_, err = io.Copy(io.Discard, request.Body)
		}
		if err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 204 \r\n\r\n")
			_, _ = io.Copy(io.Discard, in)
		}
		received <- all.String()
	})
}

func TestARequestIsWrittenAfresh(t *testing.T) {
	received := make(chan string)
	bothWays(t, func(t *testing.T, _ *rig, open func() client, _ string) {
		for sent, want := range forwarded {
			same(t, open().ask(sent), "204 ")
			same(t, <-received, want)
		}
	}, recorder(received))
}

func TestAnInvalidHeadIsRefusedAndNotQuoted(t *testing.T) {
	r := newRig(t, allow("a.ok.test"))
	for _, head := range refusedHeads {
		answer := r.open().ask(head + "\r\n")
		has(t, answer, "400 gojail: ")
		lacks(t, answer+r.attempts(), "secret")
		same(t, r.happened(), "")
	}
	same(t, r.Refused(), len(refusedHeads))
}

func TestABrokenChunkNeverCompletesARequest(t *testing.T) {
	received := make(chan string)
	r := newRig(t, allow("a.ok.test"), recorder(received))
	for _, body := range brokenChunks {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			has(t, r.open().ask(chunked+body), "400 gojail: malformed HTTP: a broken chunk")
			lacks(t, <-received, "\r\n0\r\n")
		})
	}
}

func TestTheLimitsOfAHead(t *testing.T) {
	sized := func(first string, size int) string {
		return first + "X: " + strings.Repeat("x", size-len(first)-len("X: \r\n\r\n")) + "\r\n\r\n"
	}
	counted := func(first string, fields int) string { return first + strings.Repeat("X: y\r\n", fields) + "\r\n" }
	for _, limit := range []struct {
		head    func(string, int) string
		most    int
		refusal string
	}{{sized, 64 << 10, "larger than 64 KiB"}, {counted, 512, "more than 512 fields"}} {
		r := newRig(t, allow("a.ok.test"))
		has(t, r.open().ask(limit.head(post, limit.most)), "200 ")
		has(t, r.open().ask(limit.head(post, limit.most+1)), "400 ", limit.refusal)
		for size, want := range map[int]string{limit.most: "204 ", limit.most + 1: limit.refusal} {
			r := newRig(t, allow("a.ok.test"), answering(limit.head("HTTP/1.1 204 \r\n", size)))
			has(t, r.open().ask(post+"\r\n"), want)
		}
	}
}

func answering(answer string) func(*rig) {
	return servedBy(func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, answer)
	})
}

func TestAnAnswerIsWrittenAfresh(t *testing.T) {
	const ok, ab = "HTTP/1.1 200 OK\r\n", "\r\n2\r\nab\r\n0\r\n"
	for _, c := range []struct{ method, answer, want string }{
		{"GET", "HTTP/1.0 200 Fine\r\nContent-Length: 2\r\n\r\nabcd", "HTTP/1.1 200 Fine\r\nContent-Length: 2\r\n\r\nab"},
		{"GET", ok + "Content-Encoding: gzip\r\n\r\nab", ok + "Connection: close\r\nContent-Encoding: gzip\r\n\r\nab"},
		{"GET", ok + "Content-Length: 1\r\nTrailer: X\r\n" + isChunked + ab + "X: y\r\n\r\n", ok + isChunked + ab + "\r\n"},
		{"GET", "HTTP/1.1 304 a\rb\r\n" + isChunked + "Keep-Alive: 5\r\n\r\n", "HTTP/1.1 304 a?b\r\n\r\n"},
		{"HEAD", ok + "Content-Length: 2\r\n\r\nab", ok + "Content-Length: 2\r\n\r\n"},
		{
			"POST", "HTTP/1.1 103 Hints\r\nConnection: close\r\nLink: x\r\n\r\n" + ok + "Content-Length: 0\r\n\r\n",
			"HTTP/1.1 103 Hints\r\nLink: x\r\n\r\n" + ok + "Content-Length: 0\r\n\r\n",
		},
	} {
		client := newRig(t, allow("a.ok.test"), answering(c.answer)).open()
		fmt.Fprint(client, c.method, " http://a.ok.test/ HTTP/1.1\r\n\r\n")
		_ = client.CloseWrite()
		same(t, string(must(io.ReadAll(client))), c.want)
	}
	for _, answer := range []string{"SSH-2.0\r\n", "HTTP/1.1 099 \r\n\r\n", ok + "Content-Length: 1, 2\r\n\r\n"} {
		has(t, newRig(t, allow("a.ok.test"), answering(answer)).open().ask(post+"\r\n"), "502 ", "malformed HTTP")
	}
}

// Each end waits for the other's byte before it sends its next.
func TestBodiesStreamBothWays(t *testing.T) {
	for framing, piece := range map[string]string{"Content-Length: 3\r\n": "x", isChunked: "1\r\nx\r\n"} {
		c := newRig(t, allow("a.ok.test"), servedBy(func(conn net.Conn) {
			request := must(http.ReadRequest(bufio.NewReader(conn)))
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n", framing, "\r\n")
			for _, err := io.CopyN(io.Discard, request.Body, 1); err == nil; {
				fmt.Fprint(conn, piece)
				_, err = io.CopyN(io.Discard, request.Body, 1)
			}
		})).open()
		fmt.Fprint(c, post, framing, "\r\n")
		response := must(http.ReadResponse(c.in, nil))
		for range 3 {
			fmt.Fprint(c, piece)
			_, err := io.CopyN(io.Discard, response.Body, 1)
			same(t, err, nil)
		}
	}
}

func TestALargeBodyIsNotHeld(t *testing.T) {
	const size = 64 << 20
	head := fmt.Sprintf("Content-Length: %d\r\n\r\n", size)
	c := newRig(t, allow("a.ok.test"), servedBy(func(conn net.Conn) {
		request := must(http.ReadRequest(bufio.NewReader(conn)))
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n", head)
		_, _ = io.Copy(conn, request.Body)
	})).open()
	body := make([]byte, size)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fmt.Fprint(c, post, head)
	go func() { _, _ = c.Write(body) }()
	same(t, must(io.Copy(io.Discard, must(http.ReadResponse(c.in, nil)).Body)), size)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("%d bytes were allocated", allocated)
	}
}

// Whatever we accept, a server must get one request for the host, framed in one way, and nothing after it.
func FuzzRequest(f *testing.F) {
	for text := range forwarded {
		f.Add(text)
	}
	for _, head := range refusedHeads {
		f.Add(head + "\r\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		request, err := (&link{in: bufio.NewReaderSize(strings.NewReader(text), maxHead)}).readRequest()
		if err != nil || request.Method == http.MethodConnect {
			return
		}
		request.Host = "a.ok.test"
		var sent bytes.Buffer
		out := (&exchange{session: &session{}, request: request}).outgoing()
		if send(&sent, out.Write, &out.Body, &request.Trailer) != nil {
			return
		}
		head, _, _ := strings.Cut(strings.ToLower(sent.String()), "\r\n\r\n")
		same(t, strings.Count(head, "\n"), strings.Count(head, "\r\n"))
		same(t, strings.Count(head, "\r"), strings.Count(head, "\r\n"))
		same(t, strings.Count(head, "\nhost:"), 1)
		same(t, strings.Count(head, "\ncontent-length:")+strings.Count(head, "\ntransfer-encoding:") <= 1, true)
		in := bufio.NewReader(&sent)
		theirs := must(http.ReadRequest(in))
		must(io.ReadAll(theirs.Body))
		same(t, theirs.Host, "a.ok.test")
		same(t, string(must(io.ReadAll(in))), "")
	})
}
