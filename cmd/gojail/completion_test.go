//go:build !lean

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/helptext"
	"github.com/gojail/gojail/internal/testenv"
)

// buildOntoPath builds packages, and puts the programs first on PATH.
func buildOntoPath(t *testing.T, flagsAndPackages ...string) {
	dir := t.TempDir()
	build := exec.Command("go", append([]string{"build", "-buildvcs=false", "-trimpath", "-o", dir + "/"}, flagsAndPackages...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

// startOnTerminal returns the user's end of the program's new controlling terminal.
func startOnTerminal(t *testing.T, program *exec.Cmd) *os.File {
	user, terminal := testenv.Terminal(t)
	defer terminal.Close()
	program.Stdin, program.Stdout, program.Stderr = terminal, terminal, terminal
	program.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testenv.Check(t, program.Start())
	return user
}

// completedLines have a tab where the user presses it, followed by what the shell must add.
var completedLines = []string{
	"gojail expl\tain",
	"gojail --pids\t-limit",
	"gojail -m 1g --isolation gv\tisor",
	"gojail --isolation=gv\tisor",
	"gojail --preset b\tuild",
	"gojail -v a:/b --allow-sys\tcall",
	"gojail eval --lang javas\tcript",
	"gojail eval rep\tly.md",
	"gojail --seccomp=prof\tile.json",
	"gojail --output re\tsults",
	"gojail -- goja\til",
	"gojail -- cat prof\tile.json",
	"gojail audit sh\tow",
	"gojail image imp\tort",
	"gojail image list --j\tson",
	"gojail mcp --always\t-structured",
	"gojail completion z\tsh",
}

func TestCompletionManPageAndVersion(t *testing.T) {
	buildOntoPath(t, "-ldflags=-s -w -X main.version=1.2.3-test", ".")
	t.Chdir(testenv.Tree(t, map[string]string{"reply.md": "", "profile.json": "", "results/": ""}))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("TERM", "dumb")
	t.Run("bash", func(t *testing.T) {
		pressTab(t, "source <(gojail completion bash)", "bash", "--norc", "-i")
	})
	t.Run("zsh", func(t *testing.T) {
		pressTab(t, "bindkey -e; autoload compinit; compinit -uD; source <(gojail completion zsh)", "zsh", "-fi")
	})
	t.Run("zsh from fpath", func(t *testing.T) {
		pressTab(t, "bindkey -e; gojail completion zsh >~/_gojail; fpath+=~; autoload compinit; compinit -uD", "zsh", "-fi")
	})
	t.Run("fish", testFishCompletion)
	t.Run("man", testManPage)
	t.Run("version", func(t *testing.T) {
		if said, err := exec.Command("gojail", "--version").Output(); err != nil || !strings.HasPrefix(string(said), "gojail 1.2.3-test (go") {
			t.Errorf("%q, %v", said, err)
		}
	})
	t.Run("bad usage", func(t *testing.T) {
		for _, args := range []string{"completion", "completion csh", "completion bash zsh", "version 2"} {
			gojail := exec.Command("gojail", strings.Fields(args)...)
			if said, _ := gojail.Output(); len(said) > 0 || gojail.ProcessState.ExitCode() != exitFailure {
				t.Errorf("gojail %s: %v, %q", args, gojail.ProcessState, said)
			}
		}
	})
}

// pressTab types each line into an interactive shell, and then has it echo the completed line.
func pressTab(t *testing.T, setUp, name string, flags ...string) {
	const startOfLine = "\x01"
	record := filepath.Join(t.TempDir(), "lines")
	keys, want := setUp+"\n", ""
	for _, line := range completedLines {
		typed, added, _ := strings.Cut(line, "\t")
		keys += typed + "\t" + startOfLine + "echo >>$RECORD \n"
		want += typed + added + "\n"
	}
	shell := exec.CommandContext(t.Context(), testenv.Program(t, name), flags...)
	shell.Env = append(os.Environ(), "RECORD="+record)
	terminal := startOnTerminal(t, shell)
	go fmt.Fprint(terminal, keys+"exit\n")
	screen, _ := io.ReadAll(terminal) // it ends with EIO
	testenv.Check(t, shell.Wait())
	if got := strings.ReplaceAll(testenv.Content(t, record), "/\n", "\n"); got != want {
		t.Errorf("completed:\n%s\nwant:\n%s\nscreen: %.2000q", got, want, screen)
	}
}

func testFishCompletion(t *testing.T) {
	fish := testenv.Program(t, "fish")
	for _, line := range completedLines {
		typed, added, _ := strings.Cut(line, "\t")
		offers, err := exec.Command(fish, "--no-config", "-c", "gojail completion fish | source; complete -C $argv[1]", typed).CombinedOutput()
		first, _, _ := strings.Cut(strings.ReplaceAll(string(offers), "\n", "\t"), "\t")
		if want := typed[strings.LastIndex(typed, " ")+1:] + added; err != nil || strings.TrimSuffix(first, "/") != want {
			t.Errorf("%s: offers %q (%v), want %q", typed, offers, err, want)
		}
	}
}

func testManPage(t *testing.T) {
	var warnings strings.Builder
	man := exec.Command("sh", "-c", `gojail completion man | MANWIDTH=120 "$0" --warnings -l -`, testenv.Program(t, "man"))
	man.Stderr = &warnings
	shown, err := man.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("%v: %s", err, &warnings)
	}
	page := strings.Join(strings.Fields(string(shown)), " ")
	wanted := []string{"gojail - runs hostile code", "gojail 1.2.3-test", "gojail image pull", "124 for a timeout", "gojail -- python -c 'print(6 * 7)'"}
	wanted = append(wanted, "OPTIONS Everyday -v, --volume", "Replies and judging: --block")
	for _, c := range commands() {
		wanted = append(wanted, c.summary[1:])
	}
	for _, flags := range allFlagSets() {
		flags.VisitAll(func(flag *pflag.Flag) {
			if value, usage := helptext.Describe(flag); !flag.Hidden {
				wanted = append(wanted, strings.Join(strings.Fields("--"+flag.Name+" "+value+" "+usage), " "))
			}
		})
	}
	for _, want := range wanted {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}
