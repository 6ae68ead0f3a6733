//go:build !lean

package egress

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// exchange carries one checked request to a connection of its own, and the answer back.
type exchange struct {
	*session
	to         target
	request    *http.Request // as the client sent it, with the Host to send on
	server     *link
	toProxy    bool // the server is the upstream proxy, which reads our credentials
	unrecorded bool // the attempt is yet to be recorded, as it is not inside a tunnel that was
	isVerified bool // the server has proved its name, over TLS of ours
}

// run returns nil if the client's connection can take another request.
func (e *exchange) run() error {
	defer e.server.Close()
	outgoing, sent := e.outgoing(), make(chan error, 1)
	go func() { // a server may answer before it has read the body
		err := send(e.server, outgoing.Write, &outgoing.Body, &e.request.Trailer)
		if err != nil {
			e.server.expect(linger)
		}
		sent <- err
	}()
	response, err := e.awaitResponse(outgoing)
	if err == nil && e.scrubs() {
		err = e.scrubBody(response)
	}
	if err == nil && e.unrecorded {
		e.recordAllowed(e.to)
	}
	switch {
	case err != nil:
		err = failure(e.to, err)
	case response.StatusCode == http.StatusSwitchingProtocols:
		if <-sent == nil && e.reply(response) == nil {
			splice(e.client, e.server, e.copyFrames)
		}
		return io.EOF
	default:
		err = e.finish(response)
	}
	e.server.Close()
	e.client.expect(linger)
	sendErr := <-sent
	if response == nil && errors.As(sendErr, new(malformed)) {
		return badRequest(e.to, "%v", sendErr)
	}
	return cmp.Or(err, sendErr)
}

func (e *exchange) copyFrames(to io.Writer, from io.Reader) error {
	if e.scrubs() {
		return scrubFrames(to, from, e.forms)
	}
	return copyAll(to, from)
}

// outgoing returns the request as the server is to see it.
func (e *exchange) outgoing() *http.Request {
	in := e.request
	out := &http.Request{
		Method: in.Method, Host: in.Host, Header: in.Header.Clone(),
		Body: in.Body, ContentLength: in.ContentLength, TransferEncoding: in.TransferEncoding,
		// So even a server that ignores a body cannot take it for the next request.
		Close: !wantsWebSocket(in),
	}
	dropHopByHop(out.Header)
	out.Header.Set("User-Agent", out.UserAgent()) // if it is absent, net/http adds its own
	if wantsWebSocket(in) {
		upgradeToWebSocket(out.Header)
	}
	if e.scrubs() {
		askForReadableReply(out)
		e.swapSecrets(out.Header)
	}
	out.URL = &url.URL{Path: in.URL.Path, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery}
	// Opaque keeps the client's spelling, which a signature may cover. If it starts with //, it is a whole URL.
	path := writtenPath(in.URL)
	if e.toProxy {
		out.URL.Scheme, out.URL.Opaque = "http", "//"+in.Host+path
		out.Header.Del("Max-Forwards")
		e.addCredentials(out.Header)
	} else if strings.HasPrefix(path, "//") {
		out.URL.RawPath = path
	} else {
		out.URL.Opaque = path
	}
	return out
}

// wantsWebSocket reports the only upgrade that is passed on. After one to HTTP/2, requests could name any host.
func wantsWebSocket(request *http.Request) bool {
	return request.ContentLength == 0 && strings.ToLower(strings.Join(request.Header["Upgrade"], ",")) == "websocket"
}

func upgradeToWebSocket(header http.Header) {
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", "websocket")
}

// awaitResponse passes on interim responses, and returns the final one.
func (e *exchange) awaitResponse(outgoing *http.Request) (*http.Response, error) {
	for {
		response, err := e.server.readResponse(outgoing)
		if err != nil {
			return nil, err
		}
		switched, final := response.StatusCode == http.StatusSwitchingProtocols, response.StatusCode >= http.StatusOK
		switch {
		case switched && !wantsWebSocket(e.request):
			return nil, errors.New("the server switched protocols unasked")
		case final && e.toProxy:
			return response, e.screen(response)
		case final || switched:
			return response, nil
		case e.request.ProtoAtLeast(1, 1):
			if err := e.reply(response); err != nil {
				return nil, err
			}
		}
	}
}

func (e *exchange) finish(response *http.Response) error {
	if !e.request.ProtoAtLeast(1, 1) || response.Body == http.NoBody {
		response.TransferEncoding = nil
	}
	endsWithConnection := response.ContentLength < 0 && response.TransferEncoding == nil
	response.Close = e.request.Close || !e.request.ProtoAtLeast(1, 1) || endsWithConnection
	if err := e.reply(response); err != nil || !response.Close {
		return err
	}
	return io.EOF
}

func (e *exchange) reply(response *http.Response) error {
	if e.scrubs() {
		e.scrubHead(response)
	}
	response.ProtoMajor, response.ProtoMinor, response.Status = 1, 1, printable(response.Status, 1024)
	dropHopByHop(response.Header)
	if response.StatusCode < http.StatusOK {
		response.Request, response.Close, response.TransferEncoding = nil, false, nil // or it would be given framing
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		upgradeToWebSocket(response.Header)
	}
	return send(e.client, response.Write, &response.Body, &response.Trailer)
}
