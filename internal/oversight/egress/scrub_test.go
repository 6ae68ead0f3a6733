package egress

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
)

func formsFor(values ...string) []form {
	var secrets []secret
	for i, value := range values {
		secrets = append(secrets, secret{value: value, placeholder: placeholderOf(fmt.Sprint(i), len(value))})
	}
	return formsOf(secrets)
}

func TestAStreamIsScrubbedWhereverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(17, 2))
	values := []string{canary, "canary/88", "abababab", `pass "word" é`}
	forms := formsFor(values...)
	parts := append([]string{"\n", " ", "c", "canary", "ab", url.QueryEscape(canary), `canary\/8841+value`, basic("u:" + canary)}, values...)
	for range 5000 {
		var text string
		for range random.IntN(8) {
			text += parts[random.IntN(len(parts))]
		}
		var got []byte
		s := scrubber{forms: forms}
		for rest := []byte(text); len(rest) > 0; {
			n := 1 + random.IntN(min(len(rest), 12))
			got, rest = append(got, s.pass(rest[:n], n == len(rest))...), rest[n:]
		}
		same(t, len(got), len(text))
		lacks(t, string(got), append(values, "8841", basic("u:" + canary)[12:24])...)
		if scrubText(forms, text) == text {
			same(t, string(got), text)
		}
	}
}

func TestBasicIsScrubbedAfterAnyUser(t *testing.T) {
	for _, user := range []string{"", "a", "ab", "abc"} {
		scrubbed := scrubText(formsFor(canary), base64.StdEncoding.EncodeToString([]byte(user+":"+canary)))
		has(t, string(must(base64.StdEncoding.DecodeString(scrubbed))), placeholderOf("0", len(canary))[1:len(canary)-1])
	}
}

func TestWhatIsHeldBackConfirmsNoGuess(t *testing.T) {
	held := func(text string) int {
		return len(text) - len((&scrubber{forms: formsFor(canary)}).pass([]byte(text), false))
	}
	for n := 3; n < len(canary); n++ {
		same(t, held("a guess: "+canary[:n]), n)
		same(t, held("a guess: "+canary[:n-1]+"0"), n)
	}
	for _, event := range []string{"data: cana\n\n", `{"a":"cana"}`, "first", "can "} {
		same(t, held(event), 0)
	}
}

func TestRepliesAreScrubbed(t *testing.T) {
	const plain = "canary-8841-value" // which can be a header's name
	r := newRig(t, Config{Secrets: []Secret{{"TOKEN", plain, []string{"a.ok.test"}}}}, overTLS(func(w http.ResponseWriter, request *http.Request) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		key := request.Header.Get("X-Key")
		packed := func(open func(io.Writer) io.WriteCloser) string {
			var b bytes.Buffer
			packer := open(&b)
			fmt.Fprint(packer, "<", key, ">", request.Header.Get("Accept-Encoding"))
			packer.Close()
			return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", b.Len(), &b)
		}
		gzipped := packed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
		_, _ = io.WriteString(conn, "HTTP/1.1 "+map[string]string{
			"/head":    "103 " + key + "\r\nLink: " + key + "\r\n\r\nHTTP/1.1 200 " + key + "\r\n" + key + ": a\r\nA: " + key + "\r\n\r\n",
			"/sized":   "200 OK\r\nContent-Length: 19\r\n\r\n<" + key + ">",
			"/chunked": fmt.Sprintf("200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n%s\r\nc\r\n%s\r\n0\r\nA: %s\r\n\r\n", key[:5], key[5:], key),
			"/broken":  "200 OK\r\nContent-Length: 99\r\n\r\n<" + key[:12],
			"/gzip":    "200 OK\r\nContent-Encoding: GZIP\r\n" + gzipped,
			"/deflate": "200 OK\r\nContent-Encoding: deflate\r\n" + packed(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }),
			"/twice":   "200 OK\r\nContent-Encoding: gzip\r\nContent-Encoding: gzip\r\n" + gzipped,
			"/br":      "200 OK\r\nContent-Encoding: br\r\n\r\n" + key,
			"/coded":   "200 OK\r\nTransfer-Encoding: gzip\r\n" + gzipped,
		}[request.URL.Path])
	}))
	for path, want := range map[string]string{
		"/head": "200 " + standIn + "\r\nConnection: close\r\nA: " + standIn, "/sized": "Content-Length: 19\r\n\r\n<" + standIn + ">",
		"/chunked": standIn, "/broken": "\r\n\r\n<", "/gzip": "<" + standIn + ">gzip", "/deflate": "<" + standIn + ">",
		"/twice": "502 ", "/br": "502 ", "/coded": "502 ",
	} {
		c := r.secure("a.ok.test")
		_, _ = io.WriteString(c, get(path, "X-Key: "+standIn, "Accept-Encoding: br, gzip, zstd", "Connection: close"))
		answer, _ := io.ReadAll(c)
		has(t, string(answer), want)
		lacks(t, strings.ToLower(string(answer)+r.attempts()), "canar", "8841", "content-encoding")
	}
}

func TestOnlyAWholeBodyMayComeCompressed(t *testing.T) {
	for want, requests := range map[string][]*http.Request{
		"gzip": {{Header: http.Header{"Accept-Encoding": {"br", "gzip"}}}},
		"identity": {
			{Header: http.Header{}}, {Header: http.Header{"Accept-Encoding": {"zstd"}}},
			{Method: "HEAD", Header: http.Header{"Accept-Encoding": {"gzip"}}},
			{Header: http.Header{"Accept-Encoding": {"gzip"}, "Range": {"bytes=9-"}}},
		},
	} {
		for _, request := range requests {
			askForReadableReply(request)
			same(t, fmt.Sprint(request.Header["Accept-Encoding"]), "["+want+"]")
		}
	}
}

func TestEventsStream(t *testing.T) {
	for _, coding := range []string{"identity", "gzip"} {
		next := make(chan bool)
		r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", coding)
			w.(http.Flusher).Flush()
			packer := gzip.NewWriter(w)
			for range next {
				if coding == "gzip" {
					fmt.Fprint(packer, "data: ", canary, " can\n\n")
					packer.Flush()
				} else {
					fmt.Fprint(w, "data: ", canary, " can\n\n")
				}
				w.(http.Flusher).Flush()
			}
		}))
		events := must(r.secure("a.ok.test").send(get("/"))).Body
		for range 3 {
			next <- true
			want := "data: " + standIn + " can\n\n"
			same(t, string(must(io.ReadAll(io.LimitReader(events, int64(len(want)))))), want)
		}
		close(next)
	}
}

func TestAWebSocketIsScrubbed(t *testing.T) {
	long := strings.Repeat("-", 32<<10-5)
	r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(websocket.Handler(func(socket *websocket.Conn) {
		var asked string
		_ = websocket.Message.Receive(socket, &asked)
		_ = websocket.Message.Send(socket, asked+long+socket.Request().Header.Get("X-Key"))
	}).ServeHTTP))
	config := must(websocket.NewConfig("wss://a.ok.test/", "https://a.ok.test"))
	config.Header.Set("X-Key", standIn)
	socket := must(websocket.NewClient(config, r.secure("a.ok.test")))
	same(t, websocket.Message.Send(socket, "?"), nil)
	same(t, string(must(io.ReadAll(socket))) == "?"+long+standIn, true)

	frame := func(flags byte, payload string) string { return string([]byte{flags, byte(len(payload))}) + payload }
	var got strings.Builder
	const text, ping, final = 1, 9, 0x80
	sent := frame(text, "a "+canary[:6]) + frame(final|ping, canary) + frame(final, canary[6:]) + frame(final|0x40|text, "packed")
	has(t, fmt.Sprint(scrubFrames(&got, strings.NewReader(sent), r.forms)), "cannot be searched")
	same(t, got.String(), frame(text, "a ")+frame(final|ping, standIn)+frame(final, standIn))
}

func TestAGibibyteIsScrubbedInFlatMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	const size, piece = 1 << 30, 1 << 20
	block := append(bytes.Repeat([]byte("can "), piece/4)[len(canary):], canary...)
	r := newRig(t, withSecret(Config{}, "a.ok.test"), overTLS(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		for range size / piece {
			_, _ = w.Write(block)
		}
	}))
	response := must(r.httpClient().Get("https://a.ok.test/"))
	defer response.Body.Close()
	same(t, response.ContentLength, size)
	var before, now runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	got, want := make([]byte, piece), bytes.Replace(block, []byte(canary), []byte(standIn), 1)
	for i := range size / piece {
		must(io.ReadFull(response.Body, got))
		if runtime.ReadMemStats(&now); !bytes.Equal(got, want) || now.HeapAlloc > 2*before.HeapAlloc+32<<20 {
			t.Fatalf("after %d MiB the heap has %d bytes, and the piece ends in %q", i, now.HeapAlloc, got[piece-30:])
		}
	}
}
