package jail_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// shippedBinary is a lone copy of what `make build` makes, where every user can run it. A child
// process that is started afterwards uses the same.
var shippedBinary = sync.OnceValues(func() (string, error) {
	const copyVariable = "GOJAIL_TEST_COPY"
	if parents := os.Getenv(copyVariable); parents != "" {
		return parents, nil
	}
	testenv.DependOnSources("..")
	built, err := testenv.Gojail("..", testHome+"/built")
	if err != nil {
		return "", err
	}
	lone := testHome + "/gojail"
	// In another process, or a fork of this one could keep the file busy.
	if output, err := exec.Command("install", built, lone).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return lone, errors.Join(os.Chmod(testHome, 0o711), os.Setenv(copyVariable, lone))
})

func mustShip(t *testing.T) string {
	t.Helper()
	binary, err := shippedBinary()
	testenv.Check(t, err)
	return binary
}

// evalCommand returns what jail.Run would for Python code, by way of `gojail eval`.
func evalCommand(ctx context.Context, binary string, flags []string, code string) (jail.Result, error) {
	command := exec.CommandContext(ctx, binary, append([]string{"eval", "--json", "--lang=python"}, flags...)...)
	var stderr strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(code), &stderr
	command.Env = append(os.Environ(), "XDG_CACHE_HOME="+testHome+"/cache")
	stdout, exit := command.Output()
	var result jail.Result
	switch err := json.Unmarshal(stdout, &result); {
	case err != nil || command.ProcessState.ExitCode() != result.ExitCode:
		return result, fmt.Errorf("gojail eval printed %.500q and %.500q: %w", stdout, &stderr, errors.Join(exit, err))
	case result.Status == jail.StatusError || result.Status == jail.StatusDenied:
		return result, errors.New(result.Message)
	}
	return result, nil
}

// take returns a field's value and clears it.
func take[T any](field *T) T {
	var zero T
	value := *field
	*field = zero
	return value
}

// flagsFor turns a Spec into flags, or says what is left over. With no Audit, the command keeps its
// default log, as it does for its users. A seccomp profile is saved in dir.
func flagsFor(spec jail.Spec, dir string) (flags []string, err error) {
	add := func(name string, value any) {
		if !reflect.ValueOf(value).IsZero() {
			flags = append(flags, fmt.Sprintf("--%s=%v", name, value))
		}
	}
	addEach := func(name string, values []string) {
		for _, value := range values {
			add(name, value)
		}
	}
	add("python", take(&spec.Python))
	add("workdir", take(&spec.Dir))
	add("user", take(&spec.User))
	add("audit", take(&spec.Audit))
	add("policy", take(&spec.Policy))
	addEach("env", take(&spec.Env))
	addEach("tool", take(&spec.Tools))
	add("preset", take(&spec.Preset))
	if stack := take(&spec.Stack); stack.Soft != 0 {
		add("ulimit", fmt.Sprintf("stack=%d:%d", stack.Soft, cmp.Or(stack.Hard, stack.Soft)))
	}

	add("memory", take(&spec.Limits.Memory))
	add("pids-limit", take(&spec.Limits.Pids))
	add("cpus", take(&spec.Limits.CPUs))
	add("cpu-time", decimalSeconds(take(&spec.Limits.CPUTime).Seconds()))
	add("timeout", decimalSeconds(take(&spec.Limits.Timeout).Seconds()))
	add("max-output", take(&spec.Limits.MaxOutput))

	for _, volume := range take(&spec.Volumes) {
		parts := []string{volume.Host, cmp.Or(volume.Jail, volume.Host), string(cmp.Or(volume.Mode, jail.ReadOnly))}
		add("volume", strings.Join(parts, ":"))
	}
	for _, tmpfs := range take(&spec.Tmpfs) {
		options := map[bool]string{false: "exec", true: "noexec"}[tmpfs.NoExec]
		if tmpfs.Size != 0 {
			options += fmt.Sprint(",size=", tmpfs.Size)
		}
		add("tmpfs", tmpfs.Path+":"+options)
	}

	addEach("allow-host", take(&spec.Network.AllowHosts))
	addEach("add-host", take(&spec.Network.AddHosts))
	addEach("allow-url", take(&spec.Network.AllowURLs))
	for _, secret := range take(&spec.Network.Secrets) { // whose values must be in this process's environment
		add("secret", secret.Name+"="+strings.Join(secret.Hosts, ","))
	}
	add("upstream-proxy", take(&spec.Network.UpstreamProxy))
	add("allow-ech", take(&spec.Network.AllowECH))

	addEach("allow-syscall", take(&spec.Seccomp.Allow))
	add("trace-denied", take(&spec.Seccomp.TraceDenied))
	if spec.Seccomp.Profile != nil {
		add("seccomp", dir+"/profile.json")
		err = os.WriteFile(dir+"/profile.json", take(&spec.Seccomp.Profile), 0o600)
	}

	for field, value := range reflect.ValueOf(spec).Fields() {
		if !value.IsZero() {
			return nil, fmt.Errorf("no flag for Spec.%s: add one, or make shippedRoute an exception", field.Name)
		}
	}
	return flags, err
}

type decimalSeconds float64

// String gives 0 for jail.NoTimeout, as the flag wants.
func (s decimalSeconds) String() string { return fmt.Sprintf("%.9f", max(float64(s), 0)) }

func TestShippedRouteDropsNoPartOfASpec(t *testing.T) {
	t.Parallel()
	_, err := flagsFor(jail.Spec{User: "1", LeaveFiles: true}, t.TempDir())
	_ = wantError[error](t, err, "Spec.LeaveFiles")
}

// An init that was forked has room for the command's arguments; one that was executed has only its name.
func TestShippedRouteForksItsInitEarly(t *testing.T) {
	t.Parallel()
	const blanks = `read("/proc/1/cmdline").count("\0")`
	coldRoute.probe(t, jail.Spec{}, "same("+blanks+", 1)")
	shippedRoute.probe(t, jail.Spec{}, "assert "+blanks+" > 1, 'this gojail is not what make build makes'")
}
