package options

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/helptext"
	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

func parsePool(args ...string) (jail.Spec, jail.PoolOptions, error) {
	flags := NewFlagSet("gojail batch")
	options := AddPool(flags)
	if err := Parse(flags, args); err != nil {
		return jail.Spec{}, jail.PoolOptions{}, err
	}
	return options.Spec()
}

func wantSpec(t *testing.T, want jail.Spec, args ...string) {
	t.Helper()
	got, _, err := parsePool(args...)
	if testenv.Check(t, err); !reflect.DeepEqual(got, want) {
		t.Errorf("%q gives\n%+v, not\n%+v", args, got, want)
	}
}

func TestEachFlagReachesTheSpec(t *testing.T) {
	t.Chdir(testenv.Tree(t, map[string]string{"env": "A=file\n", "profile": "{}"}))
	t.Setenv("MINE", "yours")
	wantSpec(t, jail.Spec{
		Python: "python3.13", Preload: []string{"a", "b", "c"}, Env: []string{"A=file", "A=b,c", "MINE=yours"}, Dir: "/w", User: "1:2",
		Limits:  jail.Limits{Memory: 512 << 20, Pids: 9, CPUs: 1.5, CPUTime: 2 * time.Second, Timeout: 500 * time.Millisecond, MaxOutput: 2048},
		Volumes: []jail.Volume{{Host: "a,b", Jail: "/b", Mode: jail.CopyOnWrite}}, Tmpfs: []jail.Tmpfs{{Path: "/t", Size: 1 << 20}, {Path: "/u"}}, OutputDir: "o",
		Network: jail.Network{
			AllowHosts: []string{"a.test", "b.test:8"}, AddHosts: []string{"a.test:::1"},
			UpstreamProxy: "http://p.test", AllowECH: true,
		},
		Seccomp: jail.Seccomp{Allow: []string{"ptrace", "kcmp"}, Profile: []byte("{}"), TraceDenied: true},
		RootFS:  "r", Image: "i", Isolation: "gvisor", Kernel: "k", Accel: "tcg", Audit: "log", Policy: "p.rego", Labels: map[string]string{"k": "v=w", "name": "n"},
		CgroupParent: "/c", RequireCgroups: true,
		Tools: []string{"go", "node", "/opt/x"}, Preset: "build", Stack: jail.Ulimit{Soft: 64 << 20, Hard: -1},
	}, strings.Fields(`--python python3.13 --preload a,b --preload c -e A=b,c -e MINE -e GOJAIL_UNSET --env-file env -w /w -u 1:2
		-m 0.5g --pids-limit 9 --cpus 1.5 --cpu-time 2 --timeout 500ms --max-output 2k -v a,b:/b:cow --tmpfs /t:rw,exec,size=1M --tmpfs /u --output o
		--allow-host a.test,b.test:8 --add-host a.test:::1 --upstream-proxy http://p.test --allow-syscall ptrace,kcmp --seccomp profile --trace-denied
		--tool go,node --tool /opt/x --preset Build --ulimit stack=1m --ulimit stack=64m:unlimited
		--allow-ech --rootfs r --image i --isolation gVisor --kernel k --accel TCG --audit log --policy p.rego --label k=v=w --name n --cgroup-parent /c --require-cgroups`)...)
}

func TestSpecialValues(t *testing.T) {
	wantSpec(t, jail.Spec{Audit: jail.DefaultAudit})
	wantSpec(t, jail.Spec{Audit: jail.DefaultAudit}, strings.Fields("--rm -it --init --network none --cap-drop ALL --read-only --security-opt no-new-privileges")...)
	wantSpec(t, jail.Spec{Audit: "./default"}, "--audit", "default")
	wantSpec(t, jail.Spec{Limits: jail.Limits{Timeout: jail.NoTimeout}}, "--audit", "OFF", "--timeout", "0")
}

func TestVolumes(t *testing.T) {
	for text, want := range map[string]jail.Volume{
		"data": {Host: "data"}, "data:rw": {Host: "data", Mode: jail.ReadWrite}, "é f:/é g": {Host: "é f", Jail: "/é g"},
		"/12:30:/in:RO": {Host: "/12:30", Jail: "/in", Mode: jail.ReadOnly}, "rw": {Host: "rw"},
	} {
		wantSpec(t, jail.Spec{Volumes: []jail.Volume{want}}, "--audit=off", "-v", text)
	}
}

func TestBadFlags(t *testing.T) {
	for flag, says := range map[string]string{
		"--memroy=1g": "did you mean --memory?", "--memory=lots": "--memory", "--memory=0": "above 0", "--pids-limit=-1": "above 0", "--pids-limit=1.5": "whole number",
		"--cpus=NaN": "--cpus", "--cpus=0": "above 0", "--timeout=-1": "--timeout", "--cpu-time=soon": "--cpu-time", "--max-output=0": "above 0",
		"--policy=": "is empty", "--audit=": "is empty", "--config=": "is empty", "--volume=a:b": "absolute path", "--volume=a:/b:z": "ro, rw and cow",
		"--volume=a::rw": "no path in the jail", "--tmpfs=/t:suid": "not supported", "--tmpfs=/t:size=0": "above 0", "--label==v": "no key",
		"--env-file=/no/such": "/no/such", "--seccomp=unconfined": "--seccomp", "--network=host": "--allow-host", "--cap-drop=NET_RAW": "ALL",
		"--security-opt=seccomp=unconfined": "--seccomp", "--read-only=false": "cannot be turned off", "--privileged": "unknown flag",
		"--jobs=0": "--jobs", "--max-sessions=-1": "--max-sessions", "--session-idle=0": "--session-idle",
	} {
		if _, _, err := parsePool(flag); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: want %q, got %v", flag, says, err)
		}
	}
}

func writeConfig(t *testing.T, text string) string {
	return testenv.Tree(t, map[string]string{"gojail.toml": text}) + "/gojail.toml"
}

func TestFlagsWinOverTheConfig(t *testing.T) {
	file := writeConfig(t, "\ufeffmemory = ' 1G '\r\npids-limit = 8\r\nenv = ['A= a ']\r\nallow-host = ['a.test']\r\naudit = 'off'\r\njobs = 3\r\nallow_ech = true\r\njson = true\r\n")
	wantSpec(t, jail.Spec{Limits: jail.Limits{Memory: 1 << 30, Pids: 9}, Env: []string{"A= a "}, Network: jail.Network{AllowHosts: []string{"b.test"}, AllowECH: true}},
		"--pids-limit=9", "--config", file, "--allow-host=b.test")
	if _, pool, _ := parsePool("--config", file, "--cold", "--session-idle=1m"); pool != (jail.PoolOptions{Jobs: 3, Cold: true, SessionIdle: time.Minute}) {
		t.Errorf("got %+v", pool)
	}
	flags := NewFlagSet("gojail run")
	single := AddJail(flags)
	testenv.Check(t, Parse(flags, []string{"--config", file}))
	if spec, err := single.Spec(); err != nil || spec.Limits.Pids != 8 {
		t.Errorf("for a command without --jobs: %+v, %v", spec.Limits, err)
	}
}

func TestBadConfigs(t *testing.T) {
	for text, says := range map[string]string{
		"\nmemroy = '1g'": "memory", "\nmemory = 'lots'": "gojail.toml:2", "\nuser = ['a', 'b']": "one value", "config = 'other'": "config",
		"policy = ''": "is empty", "\ntrace-denied = 'maybe'": "gojail.toml:2", "network = 'host'": "refused",
	} {
		if _, _, err := parsePool("--config", writeConfig(t, text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: want %q, got %v", text, says, err)
		}
	}
}

func TestHelp(t *testing.T) {
	flags := NewFlagSet("gojail [flags]\n\nExamples:\n  gojail -- true")
	AddJail(flags)
	if help := helptext.Command(flags); !errors.Is(Parse(flags, []string{"-h"}), pflag.ErrHelp) || !strings.Contains(help, "--memory SIZE") ||
		!strings.Contains(help, "\nExamples:\n  gojail -- true\n") || strings.Contains(help, "--cap-drop") {
		t.Errorf("got\n%s", help)
	}
}

func FuzzVolume(f *testing.F) {
	for _, seed := range []string{"a", "a:/b", "a:b:/c:rw", ":", "::ro", "a: COW ", ":/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		volume, err := parseVolume(text)
		if err != nil {
			return
		}
		paths := volume.Host
		if volume.Jail != "" {
			paths += ":" + volume.Jail
		}
		if rest, found := strings.CutPrefix(text, paths); !found || keyword(strings.TrimPrefix(rest, ":")) != string(volume.Mode) {
			t.Errorf("%q reads as %+v", text, volume)
		}
	})
}

// A limit that is accepted must never reach the Spec as zero, which means the default.
func FuzzLimitsAndTmpfs(f *testing.F) {
	for _, seed := range []string{"1", "0", "0.0001", "1e-400", "-0", "99999999999999999999g", "0.1ns", "1,size=", "inf"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"memory", "pids-limit", "cpus", "timeout", "max-output"} {
			var limits jail.Limits
			err := SetLimit(&limits, name, text)
			if err == nil && (limits == jail.Limits{} || limits.Timeout == jail.NoTimeout && strings.ContainsAny(text, "123456789")) {
				t.Errorf("%s %q reads as %+v", name, text, limits)
			}
		}
		if tmpfs, err := parseTmpfs("/t:size=" + text); err == nil && tmpfs.Size <= 0 {
			t.Errorf("size=%q reads as %+v", text, tmpfs)
		}
	})
}
