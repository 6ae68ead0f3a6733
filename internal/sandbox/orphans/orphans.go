// Package orphans finds the connections from a jail that its programs have given up.
package orphans

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Table knows the jail's TCP sockets that no process holds any more.
type Table struct {
	mu      sync.Mutex
	procNet *os.File
	ends    map[string]bool // a socket's own address, then its peer's
	read    time.Time       // sessions share a reading, which costs a walk over all of the host's sockets
}

// Watch takes the /proc/PID/net directory of a process in the jail's network namespace.
func (t *Table) Watch(procNet *os.File) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.procNet = procNet
}

// ClientIsGone tells a client that closed from one that only finished sending and awaits its
// answer. Both send the same FIN, and that may be stuck behind a body that the server does not
// take. So it asks whether any process still holds the client's socket.
func (t *Table) ClientIsGone(conn net.Conn, since time.Time) bool {
	polled := []unix.PollFd{{Events: unix.POLLIN}}
	if raw, err := conn.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			polled[0].Fd = int32(fd)
			_, _ = unix.Poll(polled, 0) // if it is interrupted, the next patrol asks again
		})
	}
	events := polled[0].Revents
	return events&unix.POLLHUP != 0 ||
		events&unix.POLLIN != 0 && t.has(tableForm(conn.RemoteAddr())+tableForm(conn.LocalAddr()), since)
}

// has answers from a reading that began after since. A socket that it misses counts as held.
func (t *Table) has(ends string, since time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if raw, err := t.procNet.SyscallConn(); err == nil && t.read.Before(since) {
		t.ends, t.read = map[string]bool{}, time.Now()
		_ = raw.Control(func(directory uintptr) {
			t.scan(int(directory), "tcp")
			t.scan(int(directory), "tcp6") // Java reaches 127.0.0.1 through an IPv6 socket
		})
	}
	return t.ends[ends]
}

func (t *Table) scan(directory int, name string) {
	fd, err := unix.Openat(directory, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return // the host has no IPv6, or the jail has ended
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	const local, remote, inode, mapped = 1, 2, 9, "0000000000000000FFFF0000"
	for rows := bufio.NewScanner(file); rows.Scan(); {
		if row := strings.Fields(rows.Text()); len(row) > inode && row[inode] == "0" {
			t.ends[strings.TrimPrefix(row[local], mapped)+strings.TrimPrefix(row[remote], mapped)] = true
		}
	}
}

// tableForm spells an IPv4 address as /proc/net/tcp does.
func tableForm(address net.Addr) string {
	tcp := address.(*net.TCPAddr)
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(tcp.IP[len(tcp.IP)-net.IPv4len:]), tcp.Port)
}
