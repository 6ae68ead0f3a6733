package script

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/sandbox/pid1"
)

// decode reads the wire format as init does.
func decode(t *testing.T, s *Script) (ops []pid1.Op, data []byte, relocations []uint32) {
	t.Helper()
	wire := bytes.Join(s.Flush(), nil)
	next := func(into []byte) { wire = wire[copy(into, wire):] }
	header := make([]pid1.Header, 1)
	next(Bytes(header...))
	ops, data, relocations = make([]pid1.Op, header[0].Ops), make([]byte, header[0].DataBytes), make([]uint32, header[0].Relocations)
	want := len(Bytes(ops...)) + len(data) + len(Bytes(relocations...))
	if len(wire) != want || len(data)%8 != 0 {
		t.Fatalf("the header %+v announces %d bytes, and %d follow", header[0], want, len(wire))
	}
	next(Bytes(ops...))
	next(data)
	next(Bytes(relocations...))
	return ops, data, relocations
}

func textAt(data []byte, offset uintptr) string { return unix.ByteSliceToString(data[offset:]) }

func TestArguments(t *testing.T) {
	s := New()
	s.Call(1, "odd", -1, []byte{7, 8}, FD(5), s.Strings([]string{"a", "", "bc"}))
	ops, data, relocations := decode(t, s)
	args := ops[0].Args
	if ops[0].Pointers != 0b10101 || textAt(data, args[0]) != "odd" || int(args[1]) != -1 || data[args[2]+1] != 8 || args[3] != 5 {
		t.Fatalf("%+v with the data %q", ops[0], data)
	}
	if args[2]%8 != 0 || args[4]%8 != 0 {
		t.Errorf("structures are not aligned: %v", args)
	}
	list := uint32(args[4])
	if !slices.Equal(relocations, []uint32{list, list + 8, list + 16}) || binary.NativeEndian.Uint64(data[list+24:]) != 0 {
		t.Fatalf("the list at %d has the relocations %v", list, relocations)
	}
	for i, want := range []string{"a", "", "bc"} {
		if got := textAt(data, uintptr(binary.NativeEndian.Uint64(data[relocations[i]:]))); got != want {
			t.Errorf("string %d is %q", i, got)
		}
	}
}

func TestStepsAndDescriptorsOutliveAFlush(t *testing.T) {
	s := New()
	s.Step("mount", "/a")
	s.Open(1)
	first, _, _ := decode(t, s)
	s.Step("mount", "/b")
	s.Open(1)
	second, _, _ := decode(t, s)
	for i, op := range slices.Concat(first, second) {
		if _, object := s.StepName(uint32(op.Step)); object != []string{"/a", "/b"}[i] || int(op.Want) != i {
			t.Errorf("operation %d is of %s, and expects descriptor %d", i, object, op.Want)
		}
	}
	if action, _ := s.StepName(1 << 20); action == "" {
		t.Error("an unknown step has no name")
	}
}

func TestDescriptorsAreTheLowestFree(t *testing.T) {
	s := New()
	got := s.Receive(5)
	s.Close(1, 4)
	got = append(got, s.Open(1), s.Open(1), s.Open(1))
	if want := []FD{0, 1, 2, 4, 5, 1, 4, 6}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestCloseAllBut(t *testing.T) {
	const count = 8
	for set := range 1 << count {
		s := New()
		s.Receive(count)
		decode(t, s)
		var keep []FD
		for fd := FD(count - 1); fd >= 0; fd-- {
			if set>>fd&1 == 1 {
				keep = append(keep, fd)
			}
		}
		s.CloseAllBut(keep...)
		ops, _, _ := decode(t, s)
		for _, fd := range []FD{0, 1, 2, 3, 4, 5, 6, 7, 8, 1 << 20} {
			closed := slices.ContainsFunc(ops, func(op pid1.Op) bool { return FD(op.Args[0]) <= fd && fd <= FD(op.Args[1]) })
			if kept := fd == pid1.Control || slices.Contains(keep, fd); closed == kept {
				t.Fatalf("keeping %v, descriptor %d: closed is %v", keep, fd, closed)
			}
		}
	}
}

func TestEachSideOfAForkHasItsOwnDescriptors(t *testing.T) {
	s := New()
	s.Open(1)
	var got []FD
	s.Fork(func() { got = append(got, s.Open(2), s.Open(2)) }, func(pidfd FD) {
		got = append(got, pidfd, s.Open(3))
		s.CloseAllBut()
	})
	if got = append(got, s.Open(4)); !slices.Equal(got, []FD{1, 2, 1, 2, 4}) {
		t.Errorf("got %v", got)
	}
	ops, _, _ := decode(t, s)
	if fork := ops[1]; fork.Number != pid1.Fork || ops[fork.Args[0]].Number != 3 {
		t.Errorf("init goes on at the wrong operation: %+v", ops)
	}
}
