package egress

import (
	"errors"
	"io"
	"slices"

	"github.com/gojail/gojail/internal/httpwire"
)

// exchange carries one checked request to a connection of its own, and the answer back.
type exchange struct {
	*session
	to         target
	request    *httpwire.Request // as the client sent it
	server     *link
	toProxy    bool // the server is the upstream proxy, which has read our credentials
	unrecorded bool // the attempt is yet to be recorded, as it is not inside a tunnel
}

// run returns nil if the client's connection can take another request.
func (e *exchange) run(outgoing *httpwire.Request) error {
	sent := make(chan error, 1)
	go func() { // a server may answer before it has read the body
		err := outgoing.Write(e.server, e.request.Length.Body(e.client.in))
		if err != nil {
			e.server.expect(httpwire.Linger)
		}
		sent <- err
	}()
	response, body, err := e.awaitResponse()
	if err == nil && e.unrecorded {
		e.recordAllowed(e.to)
	}
	switch {
	case err != nil:
		err = failure(e.to, err)
	case response.Status == 101:
		defer e.server.Close()
		if <-sent == nil && e.reply(response, webSocketUpgrade(), nil) == nil {
			httpwire.Splice(e.client, e.server)
		}
		return io.EOF
	default:
		err = e.finish(response, body)
	}
	e.server.Close()
	e.client.expect(httpwire.Linger)
	if sendErr := <-sent; errors.Is(sendErr, httpwire.ErrMalformed) && response == nil {
		return badRequest(e.to, "%v", sendErr)
	} else if err == nil {
		err = sendErr
	}
	return err
}

// awaitResponse passes on interim responses, and returns the final one.
func (e *exchange) awaitResponse() (*httpwire.Response, io.Reader, error) {
	for {
		response, err := httpwire.ReadResponse(e.server.in, e.request.Method)
		switch {
		case err != nil:
			return nil, nil, err
		case response.Status == 101 && !wantsWebSocket(e.request):
			return nil, nil, errors.New("the server switched protocols unasked")
		case response.Status >= 200 && e.toProxy:
			body, err := e.screen(response, e.server)
			return response, body, err
		case response.Status >= 200 || response.Status == 101:
			return response, response.Length.Body(e.server.in), nil
		case !e.request.HTTP10:
			if err := e.reply(response, nil, nil); err != nil {
				return nil, nil, err
			}
		}
	}
}

func (e *exchange) finish(response *httpwire.Response, body io.Reader) error {
	if e.request.HTTP10 && response.Length == httpwire.Chunked {
		response.Length = httpwire.UntilClose
	}
	if !e.request.HTTP10 && response.Length != httpwire.UntilClose && !slices.Contains(e.request.Header.List("Connection"), "close") {
		return e.reply(response, nil, body)
	}
	if err := e.reply(response, httpwire.Header{{Name: "Connection", Value: "close"}}, body); err != nil {
		return err
	}
	return io.EOF
}

func (e *exchange) reply(response *httpwire.Response, connection httpwire.Header, body io.Reader) error {
	response.Header = append(endToEnd(response.Header), connection...)
	return response.Write(e.client, body)
}
