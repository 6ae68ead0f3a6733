// Command embedder runs its arguments in a jail. Its start-up code must never run in one.
package main

import (
	"context"
	"fmt"
	"os"
	"syscall"

	_ "example.com/embedder/early"
	"github.com/gojail/gojail/jail"
)

func main() {
	if os.Getenv("LOOK_FOR_CHILDREN") != "" {
		_, err := syscall.Wait4(-1, nil, syscall.WNOHANG|syscall.WALL, nil)
		fmt.Println(err)
		return
	}
	spec := jail.Spec{Command: os.Args[1:], Limits: jail.Limits{Timeout: jail.NoTimeout}}
	if spec.Kernel = os.Getenv("GUEST_KERNEL"); spec.Kernel != "" {
		spec.Isolation, spec.Accel = "microvm", "tcg"
	}
	result, _ := jail.Run(context.Background(), spec)
	fmt.Print(result.Stdout, result.Stderr, result.Message)
	os.Exit(result.ExitCode)
}
