package jail_test

import (
	"os"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// letSparesBeBuilt only makes a test likelier to meet a jail with old sources.
func letSparesBeBuilt() { time.Sleep(200 * time.Millisecond) }

func TestPoolSeesVolumesThatTheHostReplaced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode      jail.Mode
		isolation string
	}{"ro": {}, "rw": {mode: jail.ReadWrite}, "cow": {mode: jail.CopyOnWrite}, "gvisor": {isolation: "gvisor"}} {
		t.Run(name, func(t *testing.T) {
			if t.Parallel(); c.isolation != "" {
				testenv.Heavy(t)
				testenv.Program(t, "runsc")
			}
			host := testenv.Tree(t, map[string]string{"dir/a": "1", "file": "1", "next/a": "2", "other": "2"})
			pool := openPool(t, jail.Spec{Isolation: c.isolation, Volumes: []jail.Volume{
				{Host: host + "/dir", Jail: "/dir", Mode: c.mode}, {Host: host + "/file", Jail: "/file", Mode: c.mode},
			}}, jail.PoolOptions{Jobs: 1})
			jobs := []jail.Job{{Command: []string{"cat", "/dir/a", "/file"}}, {Code: "print(open('/dir/a').read(), end=open('/file').read())"}}
			want := func(output string) {
				t.Helper()
				for _, job := range jobs {
					wantOutput(t, submit(t, pool, job), output)
				}
				letSparesBeBuilt()
			}
			want("11")
			testenv.Check(t, os.Rename(host+"/other", host+"/file"))
			want("12")
			testenv.Check(t, os.WriteFile(host+"/file", []byte("3"), 0o644))
			want("13")

			testenv.Check(t, os.RemoveAll(host+"/dir"))
			for _, job := range jobs {
				_, err := pool.Run(t.Context(), job)
				_ = wantError[*jail.SetupError](t, err, host+"/dir")
			}
			letSparesBeBuilt()
			testenv.Check(t, os.Rename(host+"/next", host+"/dir"))
			if want("23"); name == "ro" && !isWarm(t, pool) {
				t.Error("the template did not come back")
			}
		})
	}
}

func TestAReplacedVolumeEndsNoRunningJob(t *testing.T) {
	t.Parallel()
	host, marker := testenv.Tree(t, map[string]string{"dir/": "", "next/a": "new"}), uniqueSeconds()
	pool := warmPool(t, jail.Spec{Volumes: volume(host+"/dir", "/dir", "")}, 2)
	running := submitAsync(t.Context(), pool, jail.Job{Code: `
import os, subprocess, time
subprocess.Popen(['sleep', '` + marker + `'])
while not os.path.exists('/dir/done'): time.sleep(.01)`})
	awaitSleeper(t, marker)
	testenv.Check(t, os.Rename(host+"/dir", host+"/old"))
	testenv.Check(t, os.Rename(host+"/next", host+"/dir"))
	for range 4 {
		wantOutput(t, submit(t, pool, jail.Job{Code: "print(open('/dir/a').read())"}), "new\n")
	}
	testenv.Check(t, os.WriteFile(host+"/old/done", nil, 0o644))
	wantOutput(t, (<-running).Result, "")
}

func TestOldVolumesThatRemainAreNamed(t *testing.T) {
	t.Parallel()
	host := testenv.Tree(t, map[string]string{"one/": "", "two/": "", "current": "-> one", "next": "-> two"})
	pool := openPool(t, jail.Spec{Volumes: volume(host+"/current", "/dir", "")}, jail.PoolOptions{Jobs: 1})
	warns := func(session, text string) bool {
		return mentions(submit(t, pool, jail.Job{Code: "pass", Session: session}).Warnings, text)
	}
	if warns("", host) || warns("s", host) {
		t.Error("a warning before any change")
	}
	testenv.Check(t, os.Rename(host+"/one", host+"/old"))
	testenv.Check(t, os.Mkdir(host+"/one", 0o755))
	if warns("", host) || !warns("s", "this session still sees the old one") || warns("new", host) {
		t.Error("want a warning in the old session alone")
	}
	testenv.Check(t, os.Rename(host+"/next", host+"/current"))
	if !warns("", "no longer leads to") {
		t.Error("no warning of the changed link")
	}
}
