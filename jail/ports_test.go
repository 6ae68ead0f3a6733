package jail_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gojail/gojail/internal/testenv"
	"github.com/gojail/gojail/jail"
)

// shouter answers each client, once that has said all, in capitals.
func shouter(address string, port int) []string {
	return []string{"python3", "-c", fmt.Sprintf(`import socket
server = socket.create_server((%q, %d), family=socket.AF_INET6 if ":" in %[1]q else socket.AF_INET)
print(flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read().upper())`, address, port)}
}

func say(port int, text string) (string, error) {
	conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testenv.Patience()))
	_, _ = io.WriteString(conn, text)
	_ = conn.CloseWrite()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func wantShouted(t *testing.T, port int) {
	t.Helper()
	text := strings.Repeat("hello", 100_000)
	if answer, err := say(port, text); answer != strings.ToUpper(text) {
		t.Errorf("got %d bytes, %v", len(answer), err)
	}
}

// listening counts the host's sockets at a port, by address as the kernel spells it.
func listening(t *testing.T, address string, port int) int {
	return strings.Count(testenv.Content(t, "/proc/self/net/tcp"), fmt.Sprintf("%s:%04X 00000000:0000 0A", address, port))
}

const loopback = "0100007F"

func TestWorkspacePortsReachTheJailsServers(t *testing.T) {
	t.Parallel()
	session := openWorkspace(t, jail.Spec{Ports: []jail.Port{{Jail: 8000}, {Jail: 8006}}})
	ports := submit(t, session, step("true")).Ports
	if _, err := say(ports[8000], ""); err == nil || listening(t, loopback, ports[8000]) != 1 {
		t.Errorf("want a listener on loopback alone, which resets while the jail has none: %v", err)
	}
	for port, address := range map[int]string{8000: "127.0.0.1", 8006: "::1"} {
		var output liveOutput
		server := inBackground(t.Context(), t, session, jail.Job{Command: shouter(address, port), Stdout: &output})
		output.await(t, "\n")
		wantShouted(t, server.Ports()[port])
	}
	fork, err := session.Fork(t.Context())
	testenv.Check(t, err)
	defer fork.Close()
	if own := submit(t, fork, step("true")).Ports[8000]; own == 0 || own == ports[8000] {
		t.Errorf("the fork has port %d, and its source %d", own, ports[8000])
	}
	if session.Close(); listening(t, loopback, ports[8000]) != 0 {
		t.Error("the port has outlived its session")
	}
}

func TestWorkspacePortOfASingleRun(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	var output liveOutput
	spec := jail.Spec{Command: shouter("0.0.0.0", 8000), Ports: []jail.Port{{Jail: 8000}}, Stdout: &output}
	port := mustStart(t, spec).Ports()[8000]
	output.await(t, "\n")
	wantShouted(t, port)

	spec = jail.Spec{Ports: []jail.Port{{Jail: 80, Host: port}}}
	_, err := jail.NewPool(t.Context(), spec, jail.PoolOptions{})
	_ = wantError[*jail.SpecError](t, err, "give --publish 80")
	spec.Command = []string{"echo", "ran"}
	if result, _ := jail.Run(t.Context(), spec); result.Stdout != "" || !strings.Contains(result.Message, "already in use") {
		t.Error(describe(result))
	}
}

func TestWorkspaceStepsUseTheProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	session := openWorkspace(t, s.spec)
	job := jail.Job{Command: []string{"python3", "-c", "import os" + fetchPrelude + `print(fetch("api"), fetch("other"))`}}
	wantOutput(t, mustWait(t, inBackground(t.Context(), t, session, job)), "pong refused\n")
	fork, err := session.Fork(t.Context())
	testenv.Check(t, err)
	defer fork.Close()
	result := submit(t, fork, job)
	if wantOutput(t, result, "pong refused\n"); len(result.Connections) != 2 {
		t.Error(describe(result))
	}
}
