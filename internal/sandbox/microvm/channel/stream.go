package channel

import (
	"bytes"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// A Stream behaves as a TCP connection does.
type Stream struct {
	channel *Channel
	id      uint32

	// Guarded by the channel's mutex.
	changed            sync.Cond
	received           bytes.Buffer
	unreported, credit int  // bytes that have been read since the last credit, and that may be written
	hasEnded, isReset  bool // by the peer
	isShut, isClosed   bool // by this end
	readBy, writeBy    time.Time
}

func (s *Stream) Read(buffer []byte) (int, error) {
	c := s.channel
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for ; s.received.Len() == 0; s.changed.Wait() {
		if s.hasEnded && !s.isClosed {
			return 0, io.EOF
		}
		if err := s.failure(s.readBy); err != nil {
			return 0, err
		}
	}
	if hasPassed(s.readBy) {
		return 0, os.ErrDeadlineExceeded
	}
	n, _ := s.received.Read(buffer)
	if s.unreported += n; s.unreported >= Window/2 {
		c.send(credit, s.id, s.unreported, nil)
		s.unreported = 0
	}
	return n, nil
}

func (s *Stream) Write(chunk []byte) (written int, _ error) {
	c := s.channel
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for written < len(chunk) {
		if err := s.failure(s.writeBy); err != nil {
			return written, err
		}
		switch n := min(len(chunk)-written, s.credit, maxData); {
		case s.isShut:
			return written, syscall.EPIPE
		case n == 0 || len(c.queue) >= fullQueue:
			s.changed.Wait()
		default:
			c.send(data, s.id, n, chunk[written:written+n])
			s.credit, written = s.credit-n, written+n
		}
	}
	return written, nil
}

func (s *Stream) failure(deadline time.Time) error {
	switch {
	case s.isClosed:
		return os.ErrClosed
	case s.isReset:
		return syscall.ECONNRESET
	case hasPassed(deadline):
		return os.ErrDeadlineExceeded
	}
	return s.channel.err
}

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// CloseWrite gives the peer io.EOF, after what has been written.
func (s *Stream) CloseWrite() error {
	s.channel.mutex.Lock()
	defer s.channel.mutex.Unlock()
	if !s.isShut && !s.isClosed {
		s.isShut = true
		s.channel.send(end, s.id, 0, nil)
	}
	return nil
}

// Close never waits. The peer can still read what has been written, and then gets an error unless CloseWrite was called.
func (s *Stream) Close() error {
	c := s.channel
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !s.isClosed {
		const lastFrames = 16
		s.isClosed, s.received = true, bytes.Buffer{}
		c.stray = min(c.stray+Window+lastFrames, maxStray)
		delete(c.streams, s.id)
		c.send(reset, s.id, 0, nil)
		s.changed.Broadcast()
	}
	return nil
}

// SetReadDeadline is as in net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadline(&s.readBy, t) }

// SetWriteDeadline is as in net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadline(&s.writeBy, t) }

func (s *Stream) setDeadline(deadline *time.Time, t time.Time) error {
	s.channel.mutex.Lock()
	defer s.channel.mutex.Unlock()
	*deadline = t
	time.AfterFunc(time.Until(t), func() {
		s.channel.mutex.Lock()
		defer s.channel.mutex.Unlock()
		s.changed.Broadcast()
	})
	return nil
}

// A Duplex is a connection whose directions end apart.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Join relays between a stream and a connection until both directions have ended or one has failed, and closes both.
func (s *Stream) Join(conn Duplex) {
	closeBoth := func() { _, _ = s.Close(), conn.Close() }
	defer closeBoth()
	var outward sync.WaitGroup
	outward.Go(func() {
		if _, err := io.Copy(s, conn); err == nil {
			_ = s.CloseWrite()
		} else if !s.isGone() { // or else what the peer has sent is still to be passed on
			closeBoth()
		}
	})
	if _, err := io.Copy(conn, s); err == nil {
		_ = conn.CloseWrite()
	} else if s.isGone() {
		closeBoth()
	}
	go func() { // a connection that says nothing more must not outlast the stream
		s.awaitGone()
		_ = conn.Close()
	}()
	outward.Wait()
}

func (s *Stream) isGone() bool {
	s.channel.mutex.Lock()
	defer s.channel.mutex.Unlock()
	return s.failure(time.Time{}) != nil
}

func (s *Stream) awaitGone() {
	s.channel.mutex.Lock()
	defer s.channel.mutex.Unlock()
	for s.failure(time.Time{}) == nil {
		s.changed.Wait()
	}
}
