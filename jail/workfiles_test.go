package jail_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func inCopyOf(dir string) jail.Spec {
	return jail.Spec{Volumes: volume(dir, "/work", jail.CopyOnWrite), Dir: "/work"}
}

func wantFile(t *testing.T, session *jail.Session, name, want string) {
	t.Helper()
	if content, err := session.ReadFile(t.Context(), name); err != nil || string(content) != want {
		t.Errorf("%s: want %q, got %.200q, %v", name, want, content, err)
	}
}

func TestWorkspaceFilesGoInAndOut(t *testing.T) {
	t.Parallel()
	copied, shared := testenv.Tree(t, map[string]string{"run": "#!/bin/sh\n", "dir/old": "old"}), testenv.Tree(t, map[string]string{"one": "1"})
	spec := inCopyOf(copied)
	spec.Volumes = append(spec.Volumes, jail.Volume{Host: shared, Jail: "/shared", Mode: jail.ReadWrite},
		jail.Volume{Host: shared + "/one", Jail: "/data/one"})
	before, session := testenv.Snapshot(t, copied), openWorkspace(t, spec)
	for name, content := range map[string]string{"run": "#!/bin/sh\necho ran", "a/b/é c": "\x00\xff", "/shared/new": "new", "/tmp/empty": ""} {
		mustHaveRun(t, session.WriteFile(t.Context(), name, []byte(content)))
		wantFile(t, session, name, content)
	}
	wantFile(t, session, "/data/one", "1")
	result := submit(t, session, jail.Job{
		Command: shell("./run; /tmp/tool; ln -s dir via; echo more >> dir/old; rm -r a"), Fetch: []string{"via/old", "none"},
		Files: map[string][]byte{"tool": []byte("#!/bin/sh\necho tool")}, Executables: []string{"tool"},
	})
	wantOutput(t, result, "ran\ntool\n")
	if len(result.Files) != 1 || string(result.Files[0].Content) != "oldmore\n" || !mentions(result.Warnings, "/work/none") {
		t.Error(describe(result))
	}
	if own := fmt.Sprint(result.NewChanges); strings.Contains(own, "run") || !strings.Contains(own, "{/work/dir/old modified}") || !strings.Contains(fmt.Sprint(result.Changes), "run") {
		t.Error(describe(result))
	}
	if testenv.Snapshot(t, copied) != before || testenv.Content(t, shared, "new") != "new" {
		t.Error("the wrong volume has changed")
	}
}

func TestWorkspaceRefusesBadPathsAndLivesOn(t *testing.T) {
	t.Parallel()
	spec := jail.Spec{Tmpfs: []jail.Tmpfs{{Path: "/tmp", Size: 1 << 20}}, Volumes: volume(testenv.Tree(t, map[string]string{"a": ""}), "/data", "")}
	session := openWorkspace(t, spec)
	wantPrinted(t, session, "printf kept > file; mkfifo fifo; ln -s file link; ln -s loop loop; truncate -s 65M huge", "")
	for name, want := range map[string][2]string{ // of a read, and of a write
		"none": {"no such file"}, "huge": {"64 MiB"}, "/data/a": {"", "writable mount"}, "fifo": {"FIFO", "FIFO"},
		"link": {"a link to file", "a link to file"}, "out": {"directory", "directory"}, "loop/a": {"links", "links"},
		"file/a": {"not a directory", "not a directory"}, "/proc/self/environ": {"give a path in", "give a path in"},
		"../etc/hosts": {"give a path in", "give a path in"}, "a\x00": {"NUL", "file name"}, strings.Repeat("a", 5000): {"longer", "too long"},
	} {
		if want[0] != "" {
			_, err := session.ReadFile(t.Context(), name)
			_ = wantError[*jail.SpecError](t, err, want[0])
		}
		if want[1] != "" {
			_ = wantError[*jail.SpecError](t, session.WriteFile(t.Context(), name, nil), want[1])
		}
	}
	result, err := session.Run(t.Context(), jail.Job{Command: shell("echo ran"), Files: map[string][]byte{"file": []byte("lost"), "z": make([]byte, 2<<20)}})
	if _ = wantError[*jail.SpecError](t, err, "--tmpfs"); result.Stdout != "" {
		t.Error("the step ran without its files")
	}
	wantPrinted(t, session, "cat file; ls -A | xargs", "keptfifo file huge link loop out\n")
}

func TestWorkspaceLinksNeverLeadToTheHost(t *testing.T) {
	t.Parallel()
	host := testenv.Tree(t, map[string]string{"secret": "the host's", "shared/": ""})
	testenv.Check(t, errors.Join(os.Chmod(host+"/secret", 0o666), os.Chmod(host, 0o777), os.Chmod(filepath.Dir(host), 0o755)))
	before := testenv.Content(t, host, "secret")
	session := openWorkspace(t, jail.Spec{Volumes: volume(host+"/shared", "/work", jail.ReadWrite), Dir: "/work"})
	wantPrinted(t, session, "ln -s "+host+" absolute; ln -s .. up; ln -s /proc/self/root"+host+" magic; ln -s ../secret last; mkdir flip", "")
	inBackground(t.Context(), t, session, step("while :; do mv -T flip real; mv -T up flip; mv -T flip up; mv -T real flip; done"))
	for _, name := range append([]string{"absolute/secret", "up/secret", "magic/secret", "last", "../secret"}, slices.Repeat([]string{"flip/secret"}, 100)...) {
		if content, _ := session.ReadFile(t.Context(), name); string(content) == before {
			t.Fatalf("%s was read from the host", name)
		}
		_ = session.WriteFile(t.Context(), name, []byte("the jail's"))
	}
	if testenv.Content(t, host, "secret") != before {
		t.Error("the host's file was written")
	}
}

func TestWorkspaceLendsNoneOfRootsRights(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can read what its jail cannot")
	}
	dir := testenv.Tree(t, map[string]string{"secret": "another user's", "locked": "root's"})
	testenv.Check(t, errors.Join(os.Chown(dir+"/secret", 60998, 60998), os.Chmod(dir+"/secret", 0o600), os.Chmod(dir+"/locked", 0)))
	spec := inCopyOf(dir)
	spec.Volumes = append(spec.Volumes, jail.Volume{Host: dir, Jail: "/data"})
	session := openWorkspace(t, spec)
	for _, name := range []string{"/work/secret", "/data/secret", "/data/locked"} {
		wantEnd(t, submit(t, session, step("cat "+name)), jail.StatusExited, 1)
		if content, err := session.ReadFile(t.Context(), name); err == nil {
			t.Errorf("%s was fetched: %s", name, content)
		}
	}
	submit(t, session, step("rm -f secret"))
	if patches, _ := session.Diff(t.Context()); strings.Contains(patches["/work"], "another") {
		t.Errorf("it is in the patch:\n%s", patches["/work"])
	}
}

// randomEdits is a script that makes and unmakes a few names of each kind.
func randomEdits(random *rand.Rand, count int) (script string) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := func() string {
		return "'./" + pick("", "", "d/", "d/e/", "a/") + pick("a", "d", "e", "b c", "é\"\\", "-x\ty") + "'"
	}
	for range count {
		one, other := name(), name()
		script += pick(
			"printf '"+pick("", `1\n2\n3\n`, `no end`, `a\r\nb\r\n`, `\0\377`, `caf\351\n`, `-- x\n++ y\ndiff --git a b\n`)+"' "+pick(">", ">>")+one,
			"seq "+pick("30", "3 40")+" >"+one, "sed -i 's/2/two/' "+one, "rm -rf "+one, "mkdir -p "+one, "rm -rf "+one+"; mkdir -p "+one,
			"chmod "+pick("+x ", "-x ")+one+"; [ -d "+one+" ] && chmod +x "+one, "rm -f "+one+"; ln -sT "+pick("nowhere/a", "/nowhere/b")+" "+one,
			"[ -f "+one+" ] && ln "+one+" "+other, "mv -T "+one+" "+other,
		) + "\n"
	}
	return "exec 2> /dev/null; set +e\n" + script + "true"
}

// gitsView lists what a patch can carry.
const gitsView = `find . -type l -printf '%p -> %l\n' -o -type f -perm -100 -printf 'x ' -exec cksum {} \; -o -type f -exec cksum {} \; | LC_ALL=C sort`

func hostsShell(t *testing.T, dir, stdin, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(stdin), []string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s\n%s", script, err, output, stdin)
	}
	return string(output)
}

func TestWorkspacePatchesAndForksReproduceRandomWork(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "git")
	rounds := uint64(40)
	if testing.Short() {
		rounds = 3
	}
	for seed := range rounds {
		random, dir := rand.New(rand.NewPCG(seed, 0)), testenv.Tree(t, map[string]string{"d/e/a": "1\n2\n"})
		hostsShell(t, dir, "", randomEdits(random, 30))
		session := openWorkspace(t, inCopyOf(dir))
		want := printed(t, session, step(randomEdits(random, 25)+"\n"+gitsView))
		fork, err := session.Fork(t.Context())
		testenv.Check(t, err)
		if got := printed(t, fork, step(gitsView)); got != want {
			t.Errorf("seed %d: the fork has\n%s\nand not\n%s", seed, got, want)
		}
		patches, err := session.Diff(t.Context())
		testenv.Check(t, err)
		if forks, err := fork.Diff(t.Context()); err != nil || forks["/work"] != patches["/work"] {
			t.Errorf("seed %d: the fork's patch differs: %v", seed, err)
		}
		fork.Close()
		session.Close()
		got := hostsShell(t, dir, patches["/work"], "find . -mindepth 1 -type d -empty -delete; git apply --allow-empty --whitespace=nowarn; "+gitsView)
		if strings.TrimSuffix(got, "\n") != want {
			t.Errorf("seed %d: the patch gives\n%s\nand not\n%s\n%s", seed, got, want, patches["/work"])
		}
	}
}

func TestWorkspacePatchLeavesGitAloneAndIsBounded(t *testing.T) {
	t.Parallel()
	spec := inCopyOf(testenv.Tree(t, map[string]string{".git/config": "", "sub/.git/config": "", "same": "same"}))
	spec.Command, spec.Diff = shell("echo x > .git/config; mkdir -p new/.GIT; echo x > new/.GIT/hook; rm -r sub || :; touch same; echo x > a"), true
	if patch := mustRun(t, spec).Patches["/work"]; strings.Count(patch, "diff --git") != 1 || !strings.Contains(patch, "+++ b/a\n") {
		t.Errorf("got\n%s", patch)
	}
	spec.Command, spec.Diff = nil, false
	session := openWorkspace(t, spec)
	wantPrinted(t, session, "truncate -s 1T sparse", "")
	_, err := session.Diff(t.Context())
	_ = wantError[*jail.SpecError](t, err, "sparse", "32 MiB")
	wantPrinted(t, session, "rm sparse", "")
	_, err = openWorkspace(t, jail.Spec{}).Diff(t.Context())
	_ = wantError[*jail.SpecError](t, err, "cow")
}

func TestWorkspaceForkCopiesFilesAndNothingElse(t *testing.T) {
	t.Parallel()
	const view = "find /tmp /dev/shm /work/new -mindepth 1 ! -name out -printf '%p %y %m %n %b\n' ! -type l ! -type p -printf '%p %T@\n' | sort"
	session, seconds := openWorkspace(t, inCopyOf(t.TempDir())), uniqueSeconds()
	wantValue(t, session, "kept = 42", "")
	want := printed(t, session, jail.Job{Env: []string{"A=a"}, Command: shell(`mkdir new; for dir in /tmp /dev/shm /work/new; do cd $dir
		echo 1 > a; ln a b; ln -s a c; mkfifo d; truncate -s 1G e; echo >> e; mkdir f; touch -d 2001-02-03 f/g; chmod 0 f/g; chmod 500 f
		done; echo > /tmp/out/seen; sleep ` + seconds + " & " + view)})
	fork, err := session.Fork(t.Context())
	testenv.Check(t, err)
	defer fork.Close()
	result := submit(t, fork, step(view))
	if wantOutput(t, result, want+"\n"); len(result.NewChanges)+len(result.Files) > 0 {
		t.Errorf("what it started with is reported as new: %s", describe(result))
	}
	wantPrinted(t, fork, "echo $A > new/a; cat new/b; grep -l sleep /proc/*/comm || true", "a\n")
	wantValue(t, fork, "'kept' in globals()", "False")
	wantFile(t, session, "new/a", "1\n")
	session.Close()
	wantFile(t, fork, "new/a", "a\n")
	if _, err := session.Fork(t.Context()); err == nil {
		t.Error("a closed session was forked")
	}

	pool := openPool(t, jail.Spec{}, jail.PoolOptions{MaxSessions: 2})
	submit(t, pool, jail.Job{Session: "a", Command: []string{"true"}})
	submit(t, pool, jail.Job{Session: "b", Fork: "a"})
	for want, job := range map[string]jail.Job{
		"there is no session": {Session: "c", Fork: "none"}, "exists already": {Session: "b", Fork: "a"}, "--max-sessions": {Session: "c", Fork: "a"},
	} {
		_, err := pool.Run(t.Context(), job)
		_ = wantError[*jail.SpecError](t, err, want)
	}
}

func TestWorkspaceInARootOfItsOwn(t *testing.T) {
	t.Parallel()
	spec := inCopyOf(testenv.Tree(t, nil))
	spec.RootFS = testenv.Tree(t, nil)
	installBusybox(t, spec.RootFS)
	session := openWorkspace(t, spec)
	wantPrinted(t, session, "echo 1 > a; [ ! -e /usr/bin ]", "")
	fork, err := session.Fork(t.Context())
	testenv.Check(t, err)
	defer fork.Close()
	wantOutput(t, submit(t, fork, jail.Job{Command: []string{"cat", "a"}}), "1\n")
	result, _ := fork.Run(t.Context(), jail.Job{Code: "1"})
	wantEnd(t, result, jail.StatusError, 127)
	wantFile(t, fork, "a", "1\n")
}

func TestWorkspaceUnderGVisorHasFilesAndRefusesTheRest(t *testing.T) {
	t.Parallel()
	spec := underGVisor(t, inCopyOf(testenv.Tree(t, nil)))
	session := openWorkspace(t, spec)
	mustHaveRun(t, session.WriteFile(t.Context(), "a", []byte("1\n")))
	wantValue(t, session, "open('/work/a', 'a').write('2')", "1")
	wantFile(t, session, "a", "1\n2")
	_, err := session.ReadFile(t.Context(), "none")
	_ = wantError[*jail.SpecError](t, err, "no such file")
	if patches, err := session.Diff(t.Context()); !strings.Contains(patches["/work"], "+1\n+2") {
		t.Errorf("got %q, %v", patches, err)
	}
	_, command := session.Run(t.Context(), step("true"))
	_, background := session.Run(t.Context(), jail.Job{Code: "1", Background: true})
	_, fork := session.Fork(t.Context())
	spec.Ports = []jail.Port{{Jail: 8000}}
	_, ports := jail.NewSession(t.Context(), spec)
	for want, err := range map[string]error{"command": command, "background": background, "fork": fork, "--publish": ports} {
		_ = wantError[*jail.SpecError](t, err, want, "gvisor")
	}
}

func TestWorkspaceStepsAreAllOverseen(t *testing.T) {
	t.Parallel()
	spec := inCopyOf(testenv.Tree(t, map[string]string{"secret": "", "a": ""}))
	spec.Audit, spec.Policy = t.TempDir()+"/log", policyFile(t, `
allow := count(reasons) == 0
reasons contains "no reading" if "/work/secret" in input.fetch
reasons contains "no writing" if "/work/secret" in input.files
reasons contains "no servers" if input.background
reasons contains "no forks" if input.fork != ""
reasons contains "no patches" if input.diff
reasons contains "not there" if input.workdir == "/usr"`)
	session := openWorkspace(t, spec)
	mustHaveRun(t, session.WriteFile(t.Context(), "b", nil))
	wantFile(t, session, "a", "")
	records := auditRecords(t, spec.Audit, 4)
	records[0].want(t, map[string]string{"file_names": "/work/b"})
	records[2].want(t, map[string]string{"fetch": "/work/a"})
	for want, job := range map[string]jail.Job{
		"no reading": {Fetch: []string{"x/../secret"}}, "no writing": {Files: map[string][]byte{"./secret": {1}}, Dir: "."}, "no patches": {Diff: true},
		"no servers": {Command: []string{"true"}, Background: true}, "not there": {Code: "1", Dir: "../usr"},
	} {
		_, err := session.Run(t.Context(), job)
		_ = wantError[*jail.DeniedError](t, err, want)
	}
	_, err := session.Fork(t.Context())
	_ = wantError[*jail.DeniedError](t, err, "no forks")
	if wantPrinted(t, session, "wc -c < secret", "0\n"); strings.Count(testenv.Content(t, spec.Audit), `"status":"denied"`) != 6 {
		t.Errorf("want six denials in\n%s", testenv.Content(t, spec.Audit))
	}
}
