// Command chart draws the start-up figures of `gojail bench --json`, and prints the report as text.
//
//	gojail bench --json | go run ./tools/chart docs/startup.svg
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gojail/gojail/internal/front/bench"
)

func main() {
	if err := run(os.Args[1:], os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "chart:", err)
		os.Exit(1)
	}
}

// run leaves the old chart alone unless there are figures for a new one.
func run(args []string, in io.Reader, out io.Writer) error {
	if len(args) != 1 {
		return errors.New("usage: gojail bench --json | chart FILE.svg")
	}
	var report bench.Report
	if err := json.NewDecoder(in).Decode(&report); err != nil {
		return fmt.Errorf("stdin is not the output of gojail bench --json: %w", err)
	}
	if len(report.Startup) == 0 {
		return errors.New("the report has no start-up figures: measure the startup section")
	}
	fmt.Fprint(out, report.Text())
	return os.WriteFile(args[0], []byte(draw(report)), 0o666)
}
