package namespaces

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/control"
	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// Dial tries both loopbacks, since a server that binds "localhost" takes either. The sockets
// are init's to make: a process with threads cannot enter the box's user namespace.
func (b *box) Dial(ctx context.Context, port int) (sandbox.Conn, error) {
	conn, err := b.connect(ctx, pid1.NewSocket4, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if errors.Is(err, unix.ECONNREFUSED) {
		if conn, err := b.connect(ctx, pid1.NewSocket6, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func (b *box) connect(ctx context.Context, family byte, address unix.Sockaddr) (sandbox.Conn, error) {
	var socket *os.File
	answer := &control.Conn{}
	answer.Expect(pid1.Ready, asFile(&socket, "a socket of the jail's", 0))
	defer answer.Close()
	defer func() { _ = socket.Close() }() // it may be nil
	err := b.ask(family, answer)
	if err == nil {
		err = answer.Exchange(ctx, func() error { return answer.Await(pid1.Ready) })
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	raw, _ := socket.SyscallConn() // fails only for a nil file
	closed := raw.Write(func(fd uintptr) bool {
		err = unix.Connect(int(fd), address) // asked again, it tells how it went
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY)
	})
	if err := errors.Join(closed, err); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(socket)
	tcp, _ := conn.(sandbox.Conn)
	return tcp, err
}
