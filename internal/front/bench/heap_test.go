package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// heapVariable makes the test binary a program that embeds jail and holds so many MiB.
const heapVariable = "GOJAIL_BENCH_HEAP"

func TestMain(m *testing.M) {
	if mebibytes, err := strconv.Atoi(os.Getenv(heapVariable)); err != nil {
		m.Run()
	} else if err := serveAsEmbedder(mebibytes); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serveAsEmbedder answers each line, "Run" or "Pool", with the nanoseconds that one job took.
func serveAsEmbedder(mebibytes int) error {
	heap := make([]byte, mebibytes<<20)
	for page := 0; page < len(heap); page += os.Getpagesize() {
		heap[page] = 1
	}
	defer runtime.KeepAlive(heap)
	ctx, command := context.Background(), []string{systemProgram("true")}
	pool, err := jail.NewPool(ctx, jail.Spec{}, jail.PoolOptions{Jobs: 1})
	if err != nil {
		return err
	}
	defer pool.Close()
	for {
		var route string
		if n, _ := fmt.Scanln(&route); n == 0 {
			return nil
		}
		took, err := timed(func(ctx context.Context) error {
			if route == "Pool" {
				return succeeded(pool.Run(ctx, jail.Job{Command: command}))
			}
			return succeeded(jail.Run(ctx, jail.Spec{Command: command}))
		})(ctx)
		if err != nil {
			return err
		}
		fmt.Println(took.Nanoseconds())
	}
}

// embedder returns a function that times one job in a program with such a heap.
func embedder(b *testing.B, mebibytes int) func(route string) *entrant {
	self, err := os.Executable()
	testenv.Check(b, err)
	program := exec.Command(self)
	program.Env, program.Stderr = append(os.Environ(), fmt.Sprint(heapVariable, "=", mebibytes)), os.Stderr
	ask, err := program.StdinPipe()
	testenv.Check(b, err)
	answers, err := program.StdoutPipe()
	testenv.Check(b, err)
	testenv.Check(b, program.Start())
	b.Cleanup(func() {
		ask.Close()
		testenv.Check(b, program.Wait())
	})
	return func(route string) *entrant {
		return &entrant{name: fmt.Sprint(mebibytes, " MiB"), run: func(context.Context) (took time.Duration, err error) {
			if _, err = fmt.Fprintln(ask, route); err == nil {
				_, err = fmt.Fscanln(answers, &took)
			}
			return took, err
		}}
	}
}

// A fork that copied the caller's page tables would make the large heap several times slower.
func BenchmarkLargeHeap(b *testing.B) {
	inSmall, inLarge := embedder(b, 1), embedder(b, 2048)
	for _, route := range []string{"Run", "Pool"} {
		b.Run(route, func(b *testing.B) {
			small, large := inSmall(route), inLarge(route)
			testenv.Check(b, quiet(race{warmUps: 3}).run(b.Context(), small, large))
			for b.Loop() {
				testenv.Check(b, quiet(race{rounds: 1, pause: settle}).run(b.Context(), small, large))
			}
			smallMS, largeMS := summarize(small.times).P50, summarize(large.times).P50
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(smallMS, "ms-small")
			b.ReportMetric(largeMS, "ms-2GiB")
			b.ReportMetric(largeMS/smallMS, "2GiB/small")
		})
	}
}
