package catch

import (
	"os"
	"syscall"
	"testing"
)

func TestSignalsArriveAndDoNotKill(t *testing.T) {
	catcher, err := Start(syscall.SIGTERM, syscall.SIGUSR1)
	if err != nil {
		t.Fatal(err)
	}
	defer catcher.Stop()
	for range 100 {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1} {
			if err := syscall.Kill(os.Getpid(), signal); err != nil {
				t.Fatal(err)
			}
			if got := catcher.Next(); got != signal {
				t.Fatalf("sent %v, caught %v", signal, got)
			}
		}
	}
}
