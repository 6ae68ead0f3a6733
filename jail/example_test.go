package jail_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"syscall"
	"time"

	"github.com/gojail/gojail/jail"
)

func ExampleRun() {
	result, err := jail.Run(context.Background(), jail.Spec{
		Command: []string{"tr", "a-z", "A-Z"},
		Stdin:   strings.NewReader("hello"),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, result.ExitCode, result.Stdout)
	// Output: exited 0 HELLO
}

// A program that passes a limit is no error: the Result says what happened.
func ExampleRun_limits() {
	result, err := jail.Run(context.Background(), jail.Spec{
		Command: []string{"sleep", "60"},
		Limits:  jail.Limits{Timeout: 100 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, result.ExitCode, result.Hints[0])
	// Output: timeout 124 raise it with --timeout 200ms
}

func ExampleRun_files() {
	result, err := jail.Run(context.Background(), jail.Spec{
		Command: []string{"sort", "-o", "out/sorted.txt", "words.txt"},
		Files:   map[string][]byte{"words.txt": []byte("pear\napple\n")},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range result.Files {
		fmt.Printf("%s: %q\n", file.Path, file.Content)
	}
	// Output: sorted.txt: "apple\npear\n"
}

func ExampleRun_errors() {
	result, err := jail.Run(context.Background(), jail.Spec{Command: []string{"no-such-program"}})
	fmt.Println(errors.Is(err, jail.ErrNotFound), result.ExitCode)

	_, err = jail.Run(context.Background(), jail.Spec{Command: []string{"true"}, User: "alice"})
	if fault, ok := errors.AsType[*jail.SpecError](err); ok {
		fmt.Println(fault)
	}
	// Output:
	// true 127
	// --user "alice" is not UID or UID:GID: give numbers, as in 1000:1000
}

func ExampleStart() {
	process, err := jail.Start(context.Background(), jail.Spec{Command: []string{"sleep", "60"}})
	if err != nil {
		log.Fatal(err)
	}
	if err := process.Signal(syscall.SIGTERM); err != nil {
		log.Fatal(err)
	}
	result, _ := process.Wait()
	fmt.Println(result.Status, result.Signal)
	// Output: signaled SIGTERM
}

func ExamplePool() {
	ctx := context.Background()
	pool, err := jail.NewPool(ctx, jail.Spec{Limits: jail.Limits{Memory: 64 << 20}}, jail.PoolOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	for _, job := range []jail.Job{
		{Command: []string{"sh", "-c", "touch mine; ls"}},
		{Command: []string{"ls"}}, // in a fresh jail
	} {
		result, err := pool.Run(ctx, job)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(strings.Fields(result.Stdout))
	}
	// Output:
	// [mine out]
	// [out]
}

// This needs Python, which an example cannot ask for: TestExampleSession runs it.
func ExampleSession() {
	ctx := context.Background()
	session, err := jail.NewSession(ctx, jail.Spec{Limits: jail.Limits{Timeout: time.Minute}})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	for _, code := range []string{"primes = [2, 3, 5]; len(primes)", "sum(primes)"} {
		result, err := session.Run(ctx, jail.Job{Code: code})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Value) // 3, then 10
	}
}

func ExampleSession_Fork() {
	ctx := context.Background()
	session, err := jail.NewSession(ctx, jail.Spec{})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	_ = session.WriteFile(ctx, "plan.txt", []byte("first draft\n"))

	attempt, err := session.Fork(ctx)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer attempt.Close()
	_, _ = attempt.Run(ctx, jail.Job{Command: []string{"sed", "-i", "s/first/second/", "plan.txt"}})

	kept, _ := session.ReadFile(ctx, "plan.txt")
	tried, _ := attempt.ReadFile(ctx, "plan.txt")
	fmt.Printf("%s%s", kept, tried)
	// Output:
	// first draft
	// second draft
}
