// Package pyhost holds the Python programs that serve the supervisor from inside a jail, and
// speaks to them on their channel. None is trusted.
package pyhost

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gojail/gojail/internal/judge/pyjudge"
	"github.com/gojail/gojail/internal/plan/snippet"
	"github.com/gojail/gojail/internal/sandbox"
)

var (
	//go:embed template.py
	templateSource string
	//go:embed session.py
	sessionSource string
	//go:embed preload.py
	preloadSource string
	//go:embed launch.py
	launchSource string
	//go:embed origins.py
	originsSource string
	//go:embed ending.py
	endingSource string
	//go:embed depth.py
	depthSource string
	//go:embed display.py
	displaySource string
	//go:embed packages.py
	packagesSource string
	//go:embed magics.py
	magicsSource string
)

// Template returns the program that forks warm jobs. withheld are the volumes and files that only they have.
// options begin their command lines, and its own.
func Template(preload, withheld, options []string) string {
	args := fmt.Sprintf("%s, %s, %s, %d, %q", list(preload), list(withheld), list(options), unix.SYS_EXECVE,
		pyjudge.Load(snippet.SupportDir))
	return program(args, launchSource, originsSource, endingSource, depthSource, templateSource)
}

// Preloader returns a program for `python OPTIONS -c`, which imports the modules and then does
// what `python OPTIONS` would with its arguments.
func Preloader(preload, options []string) string {
	return program(list(preload)+", "+list(options), launchSource, preloadSource)
}

// TemplateModules are the standard modules that a template has imported and a new interpreter has not.
func TemplateModules() []string {
	return []string{"ctypes", "resource", "select", "struct", "types", "__future__"}
}

// Session returns the program that runs a session's steps. keepsPath says that PATH is the user's own.
func Session(preload []string, keepsPath bool) string {
	args := list(preload) + ", " + strconv.QuoteToASCII(magicsSource) // which most sessions never compile
	if keepsPath {
		args += ", keeps_path=True"
	}
	return program(args, sessionSource, snippet.PlotsSource, displaySource, packagesSource)
}

// program keeps the sources' names out of __main__, and their lines apart from those of the
// user's file; it has builtins of its own, which a job's patches do not reach. A traceback
// quotes the line of the exec, so the sources are on another.
func program(args string, sources ...string) string {
	const oldest = "if __import__('sys').version_info < (3, 9): raise SystemExit('this is Python %d.%d' % __import__('sys').version_info[:2])\n"
	return oldest + "sources = " + list(append(sources, "main("+args+")")) + "\n" +
		"names = {'__name__': '__gojail__', '__builtins__': dict(vars(__builtins__))}\n" +
		"for source in sources: exec(compile(source, '<gojail>', 'exec'), names)\n"
}

// list relies on Go's quoting of ASCII text being Python's too.
func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.QuoteToASCII(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// startLimit bounds an interpreter's start, with its preloading.
const startLimit = 2 * time.Minute

// A PreloadError means that a module could not be imported.
type PreloadError string

func (e PreloadError) Error() string { return string(e) }

// ErrGone means that the interpreter has closed its channel.
var ErrGone = errors.New("the interpreter ended")

// A Channel is the supervisor's end of an interpreter's socket.
type Channel struct {
	// Sources are the files and directories that a template has been made from, as it sees them.
	Sources []string

	file  *os.File
	lines *bufio.Reader
}

// AwaitReady waits for the interpreter's first line.
func AwaitReady(ctx context.Context, file *os.File) (*Channel, error) {
	c := &Channel{file: file, lines: bufio.NewReader(file)}
	_ = file.SetReadDeadline(time.Now().Add(startLimit))
	stop := context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })
	line, err := c.readLine(4 << 20)
	switch {
	case !stop():
		return nil, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("the interpreter did not start within %v", startLimit)
	case err != nil:
		return nil, err
	}
	switch word, detail, _ := strings.Cut(strings.TrimSpace(string(line)), " "); word {
	case "ready":
		c.Sources = strings.FieldsFunc(detail, func(r rune) bool { return r == 0 })
		return c, file.SetReadDeadline(time.Time{})
	case "error":
		return nil, PreloadError(fmt.Sprintf("%.2000s", detail))
	default:
		return nil, fmt.Errorf("%.2000s", detail)
	}
}

func (c *Channel) readLine(limit int) (line []byte, _ error) {
	for {
		part, err := c.lines.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(line) > limit:
			return nil, errors.New("the interpreter's answer is too long")
		case err == nil:
			return line, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, err
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, ErrGone
		}
	}
}

// Fork is a sandbox.Forker, but for mayJudge, which has the template load package pyjudge's code first.
func (c *Channel) Fork(control, pidNamespace, exit int, mayJudge bool) error {
	word := []byte{0}
	if mayJudge {
		word[0] = 1
	}
	raw, err := c.file.SyscallConn()
	if err != nil {
		return ErrGone
	}
	closed := raw.Write(func(fd uintptr) bool {
		err = unix.Sendmsg(int(fd), word, unix.UnixRights(control, pidNamespace, exit), nil, unix.MSG_NOSIGNAL)
		return !errors.Is(err, unix.EAGAIN)
	})
	if closed != nil || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return ErrGone
	}
	return err
}

// A Step is one request to a session.
type Step struct {
	Number   int            `json:"step"`
	Code     string         `json:"code"`
	Stdin    []byte         `json:"stdin"`
	Env      []string       `json:"env"`
	Files    []sandbox.File `json:"files"`
	Dir      string         `json:"dir"`       // for this step alone, unless it is empty
	Mark     int64          `json:"mark"`      // see sandbox.Process.NextPart
	MaxValue int            `json:"max_value"` // in bytes
}

// A Reply is the interpreter's word on a step. The value follows its line as it is, since JSON
// would take up to six times the room.
type Reply struct {
	Number     int    `json:"step"`
	ExitCode   uint8  `json:"exit_code"`
	ValueBytes int    `json:"value_bytes"`
	Value      string `json:"-"`
}

// Run sends a step and waits for its reply, until the channel is closed at either end.
func (c *Channel) Run(step Step) (reply Reply, err error) {
	const longestLine = 256
	if err := json.NewEncoder(c.file).Encode(step); err != nil {
		return reply, ErrGone
	}
	line, err := c.readLine(longestLine)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return reply, ErrGone
	} else if err != nil {
		return reply, err
	}
	err = json.Unmarshal(line, &reply)
	if err != nil || reply.Number != step.Number || reply.ValueBytes < 0 || reply.ValueBytes > step.MaxValue {
		return Reply{}, errors.New("the step wrote to the session's channel")
	}
	value := make([]byte, reply.ValueBytes)
	if _, err := io.ReadFull(c.lines, value); err != nil {
		return reply, ErrGone
	}
	reply.Value = string(value)
	return reply, nil
}
