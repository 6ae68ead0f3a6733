// Package channel carries many streams over the one byte stream that a guest has.
//
// A frame is its kind (1 byte), its stream (4) and a number (4), which for data is the length of what follows.
// Only the host opens streams, and a sender may be one window ahead of its reader. So the host's memory, and the frames
// that it has to look at, are bounded by what it has asked for. Any other frame ends the channel.
package channel

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	open   = iota + 1
	data   // number bytes follow
	credit // the reader has taken number bytes
	end    // no more data
	reset  // nothing more is read or written
)

const (
	headerSize = 9
	maxData    = 32 << 10
	// Window is how many bytes of a stream can be on their way.
	Window = 128 << 10

	fullQueue = 1 << 20 // beyond which data waits
	maxQueue  = 4 << 20 // which only a peer that writes and never reads can bring about
	maxStray  = 64 << 20
)

// The causes of a channel's end that lie with the peer.
var (
	ErrBroken = errors.New("the guest broke the rules of its channel")
	ErrClosed = errors.New("the channel was closed") // not io.EOF, which a stream's reader would take for a proper end
)

// A Channel is one end. It is safe for concurrent use.
type Channel struct {
	conn   io.ReadWriteCloser
	accept func(*Stream) // nil on the host
	done   chan struct{}

	mutex    sync.Mutex // for the rest, and for all streams
	streams  map[uint32]*Stream
	last     uint32
	stray    int    // the bytes that may still be on their way to streams which this end has closed
	queue    []byte // so that no caller waits for a peer that does not read
	isQueued sync.Cond
	err      error
}

// New starts the host's end or, given accept, the guest's. That gets each new stream on a goroutine of its own.
func New(conn io.ReadWriteCloser, accept func(*Stream)) *Channel {
	c := &Channel{conn: conn, accept: accept, done: make(chan struct{}), streams: map[uint32]*Stream{}}
	c.isQueued.L = &c.mutex
	go func() { c.Fail(c.receive()) }()
	go func() { c.Fail(c.transmit()) }()
	return c
}

// Open starts a stream. On a channel that has ended, its first use fails.
func (c *Channel) Open() *Stream {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	s := c.add()
	c.send(open, s.id, 0, nil)
	return s
}

func (c *Channel) add() *Stream {
	c.last++
	s := &Stream{channel: c, id: c.last, credit: Window}
	s.changed.L, c.streams[s.id] = &c.mutex, s
	return s
}

// Done is closed when the channel has ended.
func (c *Channel) Done() <-chan struct{} { return c.done }

// Err is the first cause that Fail was given.
func (c *Channel) Err() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.err
}

// Fail ends the channel. What its streams have received can still be read.
func (c *Channel) Fail(cause error) {
	c.mutex.Lock()
	c.fail(cause)
	c.mutex.Unlock()
	_ = c.conn.Close()
}

func (c *Channel) fail(cause error) {
	if c.err == nil {
		c.err, c.queue = cause, nil
		close(c.done)
		c.isQueued.Signal()
		c.wakeAll()
	}
}

func (c *Channel) wakeAll() {
	for _, s := range c.streams {
		s.changed.Broadcast()
	}
}

func (c *Channel) send(kind byte, id uint32, number int, payload []byte) {
	if len(c.queue) > maxQueue {
		c.fail(fmt.Errorf("%w: it does not read", ErrBroken))
	}
	if c.err == nil {
		c.queue = binary.BigEndian.AppendUint32(append(c.queue, kind), id)
		c.queue = append(binary.BigEndian.AppendUint32(c.queue, uint32(number)), payload...)
		c.isQueued.Signal()
	}
}

func (c *Channel) transmit() (err error) {
	for frames := []byte(nil); err == nil; {
		c.mutex.Lock()
		for len(c.queue) == 0 && c.err == nil {
			c.isQueued.Wait()
		}
		if len(c.queue) >= fullQueue {
			c.wakeAll()
		}
		frames, c.queue, err = c.queue, frames[:0], c.err
		c.mutex.Unlock()
		if err == nil {
			_, err = c.conn.Write(frames)
		}
	}
	return ErrClosed
}

func (c *Channel) receive() error {
	reader, buffer := bufio.NewReaderSize(c.conn, 2*maxData), make([]byte, maxData)
	for {
		if _, err := io.ReadFull(reader, buffer[:headerSize]); err != nil {
			return ErrClosed
		}
		kind, id, number := buffer[0], binary.BigEndian.Uint32(buffer[1:]), int(binary.BigEndian.Uint32(buffer[5:]))
		var payload []byte
		if kind == data && number <= maxData {
			payload = buffer[:number]
		}
		if _, err := io.ReadFull(reader, payload); err != nil {
			return ErrClosed
		}
		if !c.take(kind, id, number, payload) {
			return fmt.Errorf("%w: a frame of kind %d for stream %d, with the number %d", ErrBroken, kind, id, number)
		}
	}
}

// take reports whether the frame was within the rules.
func (c *Channel) take(kind byte, id uint32, number int, payload []byte) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	s := c.streams[id]
	switch {
	case kind == open && c.accept != nil && id == c.last+1:
		go c.accept(c.add())
		return true
	case kind < data || kind > reset || kind == data && len(payload) == 0 || id == 0 || id > c.last:
		return false
	case s == nil:
		c.stray -= max(len(payload), 1)
		return c.stray >= 0
	case s.isReset:
		return false
	case kind == data && !s.hasEnded && s.received.Len()+s.unreported+len(payload) <= Window:
		s.received.Write(payload)
	case kind == credit && number > 0 && s.credit+number <= Window:
		s.credit += number
	case kind == end && !s.hasEnded:
		s.hasEnded = true
	case kind == reset:
		s.isReset = true
	default:
		return false
	}
	s.changed.Broadcast()
	return true
}
