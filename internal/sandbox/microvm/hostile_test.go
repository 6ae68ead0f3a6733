package microvm

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/sandbox"
	"github.com/gojail/gojail/internal/sandbox/harvest"
	"github.com/gojail/gojail/internal/sandbox/microvm/channel"
	"github.com/gojail/gojail/internal/sandbox/microvm/wire"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/internal/text/gitpatch"
	"github.com/gojail/gojail/rootfs"
)

func wantLost(t *testing.T, b *box) {
	t.Helper()
	if b.channel.Err() == nil {
		t.Error("the guest lives on")
	}
}

func TestAGuestCannotOutlastItsLimits(t *testing.T) {
	flood := repeats(func(s *channel.Stream) { _, _ = s.Write(make([]byte, 1<<16)) }, 0)
	for name, c := range map[string]struct {
		limits sandbox.Limits
		attach script
		want   sandbox.End
	}{
		"silent":   {sandbox.Limits{Timeout: time.Millisecond}, nil, sandbox.Timeout},
		"flooding": {sandbox.Limits{Timeout: time.Millisecond}, flood, sandbox.Timeout},
		"busy":     {sandbox.Limits{CPUTime: time.Second}, nil, sandbox.CPULimit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := fakeBox(t, false, map[wire.Op]script{wire.Start: says(started), wire.Attach: c.attach, wire.Kill: says("{}")})
			p := mustStart(t, b, sandbox.Program{Limits: c.limits})
			go func() { _, _ = io.Copy(io.Discard, p.Streams().Stdout) }()
			if outcome := p.Wait(); outcome.End != c.want {
				t.Errorf("got %+v", outcome)
			}
			wantLost(t, b)
		})
	}
}

func TestASessionsGuestCannotOutlastAStep(t *testing.T) {
	t.Parallel()
	b := fakeBox(t, true, map[wire.Op]script{wire.Start: says(started)})
	interpreter := mustStart(t, b, sandbox.Program{Channel: true})
	b.PauseAfter(time.Millisecond)
	if outcome := interpreter.Wait(); outcome.End != sandbox.Timeout || !b.IsOver() {
		t.Errorf("got %+v", outcome)
	}
}

func TestAGuestCannotKeepTheHostWaiting(t *testing.T) {
	drips := repeats(says(`{"More":true,"Kind":"a reason"}`), tick/2)
	for name, use := range map[string]func(*box){
		"start":   func(b *box) { _, _ = b.Start(t.Context(), &sandbox.Program{}) },
		"write":   func(b *box) { _ = b.Files().Write(t.Context(), []sandbox.File{{Content: make([]byte, 4<<20)}}) },
		"content": func(b *box) { _, _ = b.Files().Read("/tmp/a", 1<<30) },
		"a drip":  func(b *box) { _, _ = b.Files().Output(&harvest.Collector{}) },
		"many slow answers": func(b *box) {
			for b.channel.Err() == nil {
				b.Files().Remove("/tmp/a")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slowly := script(func(*channel.Stream) { time.Sleep(3 * tick) }).then(says("{}"))
			b := fakeBox(t, false, map[wire.Op]script{wire.Output: drips, wire.Read: says(`{"Size":9000000}`), wire.Remove: slowly})
			if use(b); !errors.Is(b.channel.Err(), errSilent) {
				t.Errorf("got %v", b.channel.Err())
			}
		})
	}
}

func TestOutputThatIsPromisedMustCome(t *testing.T) {
	for _, mark := range []int{1, 1 << 40} {
		b := fakeBox(t, false, map[wire.Op]script{wire.Start: says(started + fmt.Sprintf(`{"End":1,"Marks":[%d,0,0]}`, mark))})
		mustStart(t, b, sandbox.Program{}).Wait()
		wantLost(t, b)
	}
}

func TestAnImpossibleEndIsNoSuccess(t *testing.T) {
	for _, end := range []string{`{}`, `{"End":7}`, `{"End":-1}`, `{"End":6}`, `{"End":5}`, `{"End":1,"Status":127}`, `{"End":1,"Size":-1}`, `[`} {
		b := fakeBox(t, false, map[wire.Op]script{wire.Start: says(started + end)})
		if outcome := mustStart(t, b, sandbox.Program{}).Wait(); outcome.End != sandbox.Failed || outcome.Err == nil {
			t.Errorf("%s: got %+v", end, outcome)
		}
	}
}

func entry(name, kind string, size int) string {
	return fmt.Sprintf(`{"More":true,"Name":%q,"Kind":%q,"Number":%d,"Size":%[3]d}`+"\n", base64.StdEncoding.EncodeToString([]byte(name)), kind, size)
}

// collect has a guest's files copied to a directory with links in it, and checks that nothing else is touched.
func collect(t *testing.T, b *box) *harvest.Harvest {
	top := testenv.Tree(t, map[string]string{
		"beside/file": "kept", "out/up": "-> ../beside", "out/link": "-> ../beside/file", "out/own/log": "kept", "out/alias": "-> own",
	})
	before := testenv.Snapshot(t, top+"/beside") + testenv.Snapshot(t, top+"/out/own")
	root, err := os.OpenRoot(top + "/out")
	testenv.Check(t, err)
	defer root.Close()
	found, _ := b.Files().Output(&harvest.Collector{Inline: true, CopyTo: root, Spare: []string{"own"}})
	var total int64
	for _, file := range found.Files {
		if total += int64(len(file.Content)); !filepath.IsLocal(file.Path) || total > homeSize {
			t.Errorf("got %q, with %d bytes so far", file.Path, total)
		}
	}
	if entries, _ := os.ReadDir(top); len(entries) != 2 || testenv.Snapshot(t, top+"/beside")+testenv.Snapshot(t, top+"/out/own") != before {
		t.Errorf("the guest has reached a file of the host's:\n%s", testenv.Snapshot(t, top))
	}
	return found
}

func hostileLists() map[string]string {
	return map[string]string{
		"upwards":            entry("../beside/file", wire.Regular, 1),
		"a directory above":  entry("..", wire.Directory, 0) + entry("../new", wire.Regular, 1),
		"absolute":           entry("/new", wire.Regular, 1),
		"through a link":     entry("up/file", wire.Regular, 1) + entry("alias/log", wire.Regular, 1),
		"a link's directory": entry("alias", wire.Directory, 0) + entry("alias/log", wire.Regular, 1),
		"gojail's own":       entry("own", wire.Directory, 0) + entry("own/log", wire.Regular, 1) + entry("./own/log", wire.Regular, 1),
		"too large":          entry("a", wire.Regular, homeSize+1),
		"negative":           entry("a", wire.Regular, -1),
		"cut short":          `{"More":true,"Name":"YQ==","Kind":"file","Number":2,"Size":1}` + "\n",
	}
}

func TestAGuestsFilesStayInTheOutputDirectory(t *testing.T) {
	for name, list := range hostileLists() {
		t.Run(name, func(t *testing.T) {
			if found := collect(t, fakeBox(t, false, map[wire.Op]script{wire.Output: says(list + "{}")})); len(found.Files) > 0 {
				t.Errorf("got %v", found.Files)
			}
		})
	}
	honest := entry("d\xff", wire.Directory, 0) + entry("d\xff/a", wire.Executable, 2) + entry("link", wire.Regular, 1) + "{}"
	if found := collect(t, fakeBox(t, false, map[wire.Op]script{wire.Output: says(honest)})); len(found.Files) != 2 {
		t.Errorf("got %+v", found)
	}
}

func TestEndlessListsAreCut(t *testing.T) {
	for _, c := range []struct {
		op   wire.Op
		list string
	}{
		{wire.Output, entry("a", wire.Regular, 0)}, {wire.Output, entry("a", wire.Regular, 1000)}, {wire.Output, entry("a", wire.Directory, 0)},
		{wire.Output, entry("a", "a reason", 0)}, {wire.Output, entry("no/parent", wire.Regular, 0)}, {wire.Changes, entry("/work/a", "added", 0)},
	} {
		b := fakeBox(t, false, map[wire.Op]script{c.op: repeats(says(strings.Repeat(c.list, 100)), 0)})
		if c.op == wire.Changes {
			b.Files().Changes(cowVolume)
		} else {
			_, _ = b.Files().Output(&harvest.Collector{Inline: true})
		}
		if !errors.Is(b.channel.Err(), wire.ErrMalformed) {
			t.Errorf("%s: got %v", c.list, b.channel.Err())
		}
	}
}

func addition(name, mode string) string { return entry(name, "", 0) + entry("", mode, 3) }

func TestAGuestsPatchNamesOnlyWhatItMay(t *testing.T) {
	for list, isTaken := range map[string]bool{
		addition("a/b", gitpatch.Regular): true, addition("../a", gitpatch.Regular): false, addition("/a", gitpatch.Regular): false,
		addition("a/.GIT/hooks/pre-commit", gitpatch.Executable): false, addition("a", "100644\nrename to .git/config"): false,
	} {
		patch, err := fakeBox(t, false, map[wire.Op]script{wire.Patch: says(list + "{}")}).Files().Patch(t.Context(), cowVolume)
		if (err == nil) != isTaken || (patch != "") != isTaken {
			t.Errorf("%s: got %q, %v", list, patch, err)
		}
	}
}

func TestThePatchOfOneFileHasItsName(t *testing.T) {
	b := fakeBox(t, false, map[wire.Op]script{wire.Patch: says(addition("other", gitpatch.Regular) + "{}")})
	patch, err := b.Files().Patch(t.Context(), rootfs.Mount{Source: "/home/notes.txt", IsFile: true})
	if err != nil || !strings.HasPrefix(patch, "diff --git a/notes.txt ") {
		t.Errorf("got %q, %v", patch, err)
	}
}

// FuzzReplies gives every request of a run the same answer.
func FuzzReplies(f *testing.F) {
	for _, list := range hostileLists() {
		f.Add(list + "{}")
	}
	f.Add(addition("a", gitpatch.Link) + `{"Error":{"Step":"execute","Errno":2}}`)
	f.Add(entry("/work/a", "added", 0) + `{"Number":1}`)
	f.Add(started + `{"End":1,"Status":768,"Marks":[3,0,0],"Usage":{"CPU":-5,"PeakMemory":1,"DeniedSyscalls":["\u001b[2J"]}}`)
	f.Fuzz(func(t *testing.T, lines string) {
		answer := says(lines).then(hangsUp)
		fresh := func() *box {
			scripts := map[wire.Op]script{}
			for op := wire.Create; op <= wire.IsFull; op++ {
				scripts[op] = answer
			}
			return fakeBox(t, false, scripts)
		}
		if p, err := fresh().Start(t.Context(), &sandbox.Program{Channel: true}); err == nil {
			o := p.Wait()
			if o.End < sandbox.Finished || o.End > sandbox.Failed || o.End == sandbox.Failed && o.Err == nil || o.CPU < 0 ||
				errors.Is(o.Err, sandbox.ErrLost) || strings.ContainsAny(strings.Join(o.DeniedSyscalls, ""), "\x1b\n") {
				t.Errorf("got %+v", o)
			}
		}
		collect(t, fresh())
		if content, _ := fresh().Files().Read("/tmp/a", 2); len(content) > 2 {
			t.Errorf("got %d bytes", len(content))
		}
		for _, change := range fresh().Files().Changes(cowVolume).Changes {
			if !strings.HasPrefix(filepath.Clean(change.Path)+"/", "/work/") {
				t.Errorf("got %v", change)
			}
		}
		patch, _ := fresh().Files().Patch(t.Context(), cowVolume)
		for part := range gitpatch.Parts(patch) {
			if !fs.ValidPath(strings.ToValidUTF8(part.Name, "?")) || strings.Contains("/"+strings.ToLower(part.Name)+"/", "/.git/") {
				t.Errorf("got a patch of %q", part.Name)
			}
		}
	})
}
