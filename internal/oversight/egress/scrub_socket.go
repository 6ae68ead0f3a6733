//go:build !lean

package egress

import (
	"encoding/binary"
	"errors"
	"io"
)

// From WebSocket's frame header (RFC 6455, section 5.2).
const (
	frameFinal    = 0x80
	frameExtended = 0x70 // as by compression
	frameControl  = 0x08
	frameOpcode   = 0x0f
	frameMasked   = 0x80
	sizeIn2Bytes  = 126
	sizeIn8Bytes  = 127
)

// scrubFrames copies a WebSocket server's frames. It frames each message afresh, since a value may lie across two.
func scrubFrames(to io.Writer, from io.Reader, forms []form) error {
	message, buffer := scrubber{forms: forms}, make([]byte, 32<<10)
	for {
		flags, left, err := readFrameHead(from)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for isDone := false; err == nil && !isDone; flags &^= frameOpcode {
			piece := buffer[:min(left, uint64(len(buffer)))]
			if _, err = io.ReadFull(from, piece); err != nil {
				break
			}
			left -= uint64(len(piece))
			switch isDone = left == 0; {
			case flags&frameControl != 0:
				err = writeFrame(to, flags, []byte(scrubText(forms, string(piece))))
			case isDone:
				err = writeFrame(to, flags, message.pass(piece, flags&frameFinal != 0))
			default:
				err = writeFrame(to, flags&^frameFinal, message.pass(piece, false))
			}
		}
		if err != nil {
			return err
		}
	}
}

func readFrameHead(from io.Reader) (flags byte, size uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return 0, 0, err
	}
	flags, size = head[0], uint64(head[1])
	switch {
	case flags&frameExtended != 0 || size&frameMasked != 0 || flags&frameControl != 0 && size >= sizeIn2Bytes:
		err = errors.New("a frame that cannot be searched for secrets")
	case size == sizeIn2Bytes:
		var short uint16
		err = binary.Read(from, binary.BigEndian, &short)
		size = uint64(short)
	case size == sizeIn8Bytes:
		err = binary.Read(from, binary.BigEndian, &size)
	}
	return flags, size, err
}

func writeFrame(to io.Writer, flags byte, payload []byte) error {
	frame := []byte{flags}
	switch size := len(payload); {
	case size < sizeIn2Bytes:
		frame = append(frame, byte(size))
	case size < 1<<16:
		frame = binary.BigEndian.AppendUint16(append(frame, sizeIn2Bytes), uint16(size))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, sizeIn8Bytes), uint64(size))
	}
	_, err := to.Write(append(frame, payload...))
	return err
}
