// Command gojail-tls speaks TLS on behalf of gojail, which starts faster without crypto/tls.
//
// gojail runs `gojail-tls HOST:PORT` with a Unix socket as standard input, and sends one
// stream socket over it for each connection that it wants. The answer comes on that stream:
//
//	"+", then the plain text of a connection whose certificate was verified; or
//	"-", then why there is none.
//
// Closing a stream ends its connection. The command ends when standard input closes, and so with its parent.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/httpwire"
)

func main() {
	input, _ := net.FileConn(os.Stdin)
	control, ok := input.(*net.UnixConn)
	if !ok || len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "gojail-tls: gojail starts this program to reach an https:// --policy or --upstream-proxy; it has no other use")
		os.Exit(2)
	}
	dialer := &tls.Dialer{
		NetDialer: &net.Dialer{Timeout: 30 * time.Second},
		Config:    &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(1)},
	}
	for {
		plain, err := receive(control)
		if err != nil {
			return
		}
		go bridge(plain, dialer, os.Args[1])
	}
}

func receive(control *net.UnixConn) (*net.UnixConn, error) {
	rights := make([]byte, syscall.CmsgSpace(4))
	_, size, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) == 0 {
		return nil, io.EOF
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "plain")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func bridge(plain *net.UnixConn, dialer *tls.Dialer, address string) {
	defer plain.Close()
	ctx, stop, err := untilHangUp(plain)
	if err != nil {
		fmt.Fprint(plain, "-", err)
		return
	}
	defer stop()
	secure, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		if errors.As(err, new(*tls.CertificateVerificationError)) {
			err = fmt.Errorf("%w (SSL_CERT_FILE names the authorities to trust)", err)
		}
		fmt.Fprint(plain, "-", err)
		return
	}
	defer secure.Close()
	context.AfterFunc(ctx, func() { secure.(*tls.Conn).NetConn().Close() })
	if _, err := io.WriteString(plain, "+"); err == nil {
		httpwire.Splice(plain, secure.(*tls.Conn))
	}
}

// untilHangUp returns a context that ends soon after gojail has closed the stream, which reading
// cannot tell from a half close. A server that stays silent would otherwise be awaited for ever.
func untilHangUp(plain *net.UnixConn) (_ context.Context, stop func(), _ error) {
	duplicate, err := plain.File() // a descriptor has only one reader at a time
	if err != nil {
		return nil, nil, err
	}
	raw, err := duplicate.SyscallConn()
	if err != nil {
		duplicate.Close()
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_ = raw.Read(func(fd uintptr) bool { return httpwire.Events(fd)&unix.POLLHUP != 0 })
		time.AfterFunc(httpwire.Linger, cancel) // its last bytes may still be on their way out
	}()
	return ctx, func() { duplicate.Close() }, nil
}
