//go:build !lean

package egress

import (
	"errors"
	"io"

	"golang.org/x/crypto/cryptobyte"
)

// Numbers from TLS 1.3 (RFC 8446) and its extensions.
const (
	recordChangeCipher = 20
	recordAlert        = 21
	recordHandshake    = 22
	recordData         = 23

	messageClientHello = 1
	messageServerHello = 2

	extensionServerName     = 0
	extensionEncryptedHello = 0xfe0d
	extensionEncryptedName  = 0xffce // the draft that came before

	nameIsHost = 0

	// retryRandom, as a ServerHello's random, makes it a HelloRetryRequest.
	retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91" +
		"\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
)

const maxHello = 64 << 10

var errNotTLS = errors.New("its hello is malformed or larger than 64 KiB")

// readHandshake reads records until they hold a whole handshake message, however fragmented.
// It returns all that it read, and the handshake bytes in that. Other records may come
// first: a warning, or before a second hello, a change of cipher and early data.
func readHandshake(r io.Reader) (records, handshake []byte, err error) {
	read := func(size int) ([]byte, error) {
		part := make([]byte, size)
		n, err := io.ReadFull(r, part)
		records = append(records, part[:n]...)
		return part, err
	}
	for len(handshake) < 4 || len(handshake) < 4+bigEndian(handshake[1:4]) {
		header, err := read(5)
		if err != nil {
			return records, nil, err
		}
		kind, size := header[0], bigEndian(header[3:])
		if kind < recordChangeCipher || kind > recordData || header[1] != 3 || size == 0 ||
			len(records)+size > maxHello || kind != recordHandshake && handshake != nil {
			return records, nil, errNotTLS
		}
		fragment, err := read(size)
		if err != nil {
			return records, nil, err
		}
		if kind == recordHandshake {
			handshake = append(handshake, fragment...)
		}
	}
	return records, handshake, nil
}

func asksForRetry(handshake []byte) bool {
	const random = 6 // after the type, the length and the version
	return len(handshake) >= random+len(retryRandom) && handshake[0] == messageServerHello &&
		string(handshake[random:][:len(retryRandom)]) == retryRandom
}

// serverName returns the name in a ClientHello, or "" if it has none, and whether it may also hold an
// encrypted one. It refuses what else could make a server see another: a second name, bytes left over.
func serverName(handshake []byte) (name string, encrypted bool, err error) {
	message := cryptobyte.String(handshake)
	var kind uint8
	var hello, session, ciphers, compressions, extensions cryptobyte.String
	const versionAndRandom = 2 + 32
	sound := message.ReadUint8(&kind) && kind == messageClientHello &&
		message.ReadUint24LengthPrefixed(&hello) && message.Empty() &&
		hello.Skip(versionAndRandom) && hello.ReadUint8LengthPrefixed(&session) &&
		hello.ReadUint16LengthPrefixed(&ciphers) && hello.ReadUint8LengthPrefixed(&compressions) &&
		(hello.Empty() || hello.ReadUint16LengthPrefixed(&extensions) && hello.Empty())
	for sound && !extensions.Empty() {
		var extension uint16
		var data, names, host cryptobyte.String
		sound = extensions.ReadUint16(&extension) && extensions.ReadUint16LengthPrefixed(&data)
		switch extension {
		case extensionEncryptedHello, extensionEncryptedName:
			encrypted = true
		case extensionServerName:
			sound = sound && name == "" && data.ReadUint16LengthPrefixed(&names) && data.Empty() &&
				names.ReadUint8(&kind) && kind == nameIsHost &&
				names.ReadUint16LengthPrefixed(&host) && names.Empty() && !host.Empty()
			name = string(host)
		}
	}
	if !sound {
		return "", false, errNotTLS
	}
	return name, encrypted, nil
}

func bigEndian(bytes []byte) (n int) {
	for _, b := range bytes {
		n = n<<8 | int(b)
	}
	return n
}
