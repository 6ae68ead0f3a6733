package channel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
)

func pair(t *testing.T, accept func(*Stream)) *Channel {
	ours, theirs := net.Pipe()
	host := New(ours, nil)
	New(theirs, accept)
	t.Cleanup(func() { host.Fail(io.ErrClosedPipe) })
	return host
}

func TestStreamsArriveWholeBesideOneThatIsStuck(t *testing.T) {
	host := pair(t, func(s *Stream) {
		defer s.Close()
		_, _ = io.Copy(s, s)
		_ = s.CloseWrite()
	})
	stuck := host.Open()
	go func() { _, _ = stuck.Write(make([]byte, 8*Window)) }()
	var all sync.WaitGroup
	for seed := range byte(20) {
		sent := make([]byte, int(seed)*Window/3)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(sent)
		s := host.Open()
		all.Go(func() { _, _ = s.Write(sent); _ = s.CloseWrite() })
		all.Go(func() {
			defer s.Close()
			if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
			}
		})
	}
	all.Wait()
	testenv.Check(t, host.Err())
}

func TestAResetIsNoEnd(t *testing.T) {
	s := pair(t, func(s *Stream) { _, _ = s.Write([]byte("last")); _ = s.Close() }).Open()
	if got, err := io.ReadAll(s); string(got) != "last" || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDeadlinesEndAWait(t *testing.T) {
	s := pair(t, func(*Stream) {}).Open()
	_, _ = s.SetReadDeadline(time.Now().Add(time.Millisecond)), s.SetWriteDeadline(time.Now().Add(time.Millisecond))
	_, read := s.Read(make([]byte, 1))
	if _, written := s.Write(make([]byte, 2*Window)); !errors.Is(read, os.ErrDeadlineExceeded) || !errors.Is(written, os.ErrDeadlineExceeded) {
		t.Errorf("got %v and %v", read, written)
	}
}

func frame(kind byte, id, number uint32) []byte {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{kind}, id), number)
	if kind == data && number <= maxData {
		return append(header, make([]byte, number)...)
	}
	return header
}

// hear has a host with two open streams and a closed one receive raw bytes. It returns how many it holds then.
func hear(said []byte) (held int, _ error) {
	ours, theirs := net.Pipe()
	host := New(ours, nil)
	streams := []*Stream{host.Open(), host.Open()}
	_ = host.Open().Close()
	_, _ = theirs.Write(said)
	_ = theirs.Close()
	<-host.Done()
	for _, s := range streams {
		content, _ := io.ReadAll(s)
		held += len(content)
	}
	return held, host.Err()
}

func floods() map[string][]byte {
	const many = 2 * Window
	return map[string][]byte{
		"past the window":      bytes.Repeat(frame(data, 1, maxData), Window/maxData+1),
		"to a closed stream":   bytes.Repeat(frame(data, 3, maxData), Window/maxData+1),
		"resets":               bytes.Repeat(frame(reset, 3, 0), many),
		"a stream of its own":  frame(open, 4, 0),
		"a stream not opened":  frame(data, 4, 1),
		"an empty frame":       frame(data, 1, 0),
		"a huge frame":         frame(data, 1, 1<<32-1),
		"credit not owed":      frame(credit, 1, 1),
		"no credit":            frame(credit, 1, 0),
		"two ends":             bytes.Repeat(frame(end, 1, 0), 2),
		"data after the end":   slices.Concat(frame(end, 1, 0), frame(data, 1, 1)),
		"a frame after resets": bytes.Repeat(frame(reset, 1, 0), 2),
		"an unknown kind":      frame(9, 1, 0),
	}
}

// The peer reads nothing, so its closing would show first as a failure to write.
func TestEveryFloodEndsTheChannel(t *testing.T) {
	for name, said := range floods() {
		if _, err := hear(slices.Concat(said, make([]byte, 4*maxData))); !errors.Is(err, ErrBroken) || bytes.Contains([]byte(err.Error()), []byte("kind 0")) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAPeerThatNeverReadsIsGivenUp(t *testing.T) {
	ours, _ := net.Pipe()
	host := New(ours, nil)
	defer host.Fail(io.ErrClosedPipe)
	for range 2 * maxQueue / headerSize {
		_ = host.Open().Close()
	}
	if !errors.Is(host.Err(), ErrBroken) {
		t.Errorf("got %v", host.Err())
	}
}

func FuzzFrames(f *testing.F) {
	for _, said := range floods() {
		f.Add(said[:min(len(said), 100)], uint8(1))
	}
	f.Add(slices.Concat(frame(data, 1, 3000), frame(data, 2, 9)), uint8(200))
	f.Fuzz(func(t *testing.T, said []byte, times uint8) {
		if held, _ := hear(bytes.Repeat(said, int(times))); held > 2*Window {
			t.Errorf("the host holds %d bytes", held)
		}
	})
}
