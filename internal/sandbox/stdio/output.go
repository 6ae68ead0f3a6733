// Package stdio moves a program's streams through pipes of our own. The program never gets
// the caller's descriptors: it could reopen a file for writing through /proc/self/fd.
package stdio

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Transcript is the beginning of a stream, and the length of the whole.
type Transcript struct {
	Head   []byte
	Length int64
}

type recorder struct {
	mutex sync.Mutex
	keep  int64
	Transcript
	beyond []byte // the end of what Head has no room for
}

// TailSize is the most that Tail returns.
const TailSize = 8 << 10

// Tail returns the end of the stream so far.
func (r *recorder) Tail() []byte {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Concat(lastBytes(r.Head, max(TailSize-len(r.beyond), 0)), lastBytes(r.beyond, TailSize))
}

func lastBytes(text []byte, n int) []byte { return text[max(len(text)-n, 0):] }

func (r *recorder) record(chunk []byte) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	kept := chunk[:min(int64(len(chunk)), r.keep-int64(len(r.Head)))]
	if need := int64(len(r.Head) + len(kept)); need > int64(cap(r.Head)) {
		// Append grows by a quarter, which would leave four times the output as garbage.
		r.Head = append(make([]byte, 0, min(max(need, 4*int64(cap(r.Head))), r.keep)), r.Head...)
	}
	r.Head = append(r.Head, kept...)
	r.Length += int64(len(chunk))
	if len(r.beyond) > 2*TailSize {
		r.beyond = append(r.beyond[:0], lastBytes(r.beyond, TailSize)...)
	}
	r.beyond = append(r.beyond, lastBytes(chunk[len(kept):], TailSize)...)
}

func (r *recorder) transcript() Transcript {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.Transcript
}

// An Output is a running copy from the program to the caller.
type Output struct {
	recorder
	source   *os.File
	sink     io.Writer
	buffer   []byte
	progress atomic.Int64
	done     chan struct{}
	err      error       // of the sink
	isLeft   atomic.Bool // Finish has given up on the sink, and source may have another reader
}

// CopyOutput records the first keep bytes from source, a non-blocking file, and passes all
// on to sink unless that is nil. If sink fails it closes source, so that the program gets
// SIGPIPE as it would without a jail.
func CopyOutput(source *os.File, sink io.Writer, keep int64) *Output {
	o := &Output{recorder: recorder{keep: keep}, source: source, sink: sink, done: make(chan struct{})}
	_ = source.SetReadDeadline(time.Time{})
	go func() {
		defer close(o.done)
		// Most programs print little, and a big buffer costs page faults.
		o.buffer = make([]byte, 512)
		for {
			n, err := source.Read(o.buffer)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				o.drain()
			}
			if err != nil || !o.pass(n) {
				return
			}
		}
	}()
	return o
}

func (o *Output) pass(n int) bool {
	const largestBuffer = 64 << 10
	o.record(o.buffer[:n])
	if o.sink != nil {
		_, o.err = o.sink.Write(o.buffer[:n])
		if o.err != nil {
			_ = o.source.Close()
			return false
		}
		if o.progress.Add(1); o.isLeft.Load() {
			return false
		}
	}
	if n == len(o.buffer) && n < largestBuffer {
		o.buffer = make([]byte, min(8*n, largestBuffer))
	}
	return true
}

// drain passes on what is there already, without waiting for more. It stops at a pipe's
// greatest size, since a session's background process may write for ever.
func (o *Output) drain() {
	raw, err := o.source.SyscallConn()
	for left := 1 << 20; err == nil && left > 0; {
		n := 0
		err = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), o.buffer) })
		left -= n
		if n <= 0 || !o.pass(n) {
			return
		}
	}
}

// stalled is how long a reader may take over one write once nobody is waiting for it.
const stalled = 300 * time.Millisecond

// Finish passes on the rest and ends the copy. It waits for a slow reader until impatient is
// closed, and from then on only while the reader keeps reading. lost reports output that
// never reached the reader; err is the reader's own.
func (o *Output) Finish(impatient <-chan struct{}) (t Transcript, lost bool, err error) {
	_ = o.source.SetReadDeadline(time.Unix(1, 0))
	select {
	case <-o.done:
		return o.transcript(), o.err != nil, o.err
	case <-impatient:
	}
	for rounds := 0; ; rounds++ {
		before := o.progress.Load()
		select {
		case <-o.done:
			return o.transcript(), o.err != nil, o.err
		case <-time.After(stalled):
			if o.sink != nil && (o.progress.Load() == before || rounds == 3) {
				o.isLeft.Store(true)
				return o.transcript(), true, nil
			}
		}
	}
}

// Discard reads source until it ends or is closed, so that its writers are neither blocked nor sent
// SIGPIPE. One that floods it is held to some 6 MB a second, which costs the supervisor little.
func Discard(source *os.File) {
	if source.SetReadDeadline(time.Time{}) != nil { // it is nil or closed
		return
	}
	go func() {
		for buffer := make([]byte, 64<<10); ; time.Sleep(10 * time.Millisecond) {
			if _, err := source.Read(buffer); err != nil {
				return
			}
		}
	}()
}
