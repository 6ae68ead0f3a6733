package keepwarm

import (
	"encoding/json"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/helper"
)

func (o *order) startHelper(name string) error {
	listener, err := helper.Bind(name)
	if err != nil {
		return err
	}
	defer listener.Close()
	fd, err := unix.MemfdCreate("order", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	stdin := os.NewFile(uintptr(fd), "order")
	defer stdin.Close()
	if err := json.NewEncoder(stdin).Encode(o); err != nil {
		return err
	}
	if _, err := stdin.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return kind.Start(stdin, listener)
}
