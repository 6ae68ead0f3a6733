package imageimport

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/gojail/gojail/internal/image/imagestore"
	"github.com/gojail/gojail/internal/testenv"
)

type testRegistry struct {
	t             *testing.T
	address, data string
}

// withoutCredentials hides the credentials of whoever runs the tests.
func withoutCredentials(t *testing.T) {
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, t.TempDir())
	}
}

func startRegistry(t *testing.T, withPassword bool) testRegistry {
	program, dir := testenv.Program(t, "docker-registry"), t.TempDir()
	withoutCredentials(t)
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: '127.0.0.1:0'}\nlog: {accesslog: {disabled: true}}\n", dir)
	if withPassword {
		hash := must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))
		check(os.WriteFile(dir+"/htpasswd", append([]byte("user:"), hash...), 0o600))
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", dir+"/htpasswd")
	}
	check(os.WriteFile(dir+"/config.yml", []byte(config), 0o600))
	server := exec.CommandContext(t.Context(), program, "serve", dir+"/config.yml")
	server.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	logs := must(server.StderrPipe())
	check(server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	listening := regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return testRegistry{t, match[1], dir}
		}
	}
	t.Fatal("docker-registry did not start")
	return testRegistry{}
}

func (r testRegistry) push(l layout, desc v1.Descriptor, repository string) string {
	ref := r.address + "/" + repository
	top := must(ocilayout.Path(l.offering(desc).directory(r.t)).ImageIndex())
	auth := remote.WithAuth(&authn.Basic{Username: "user", Password: "secret"})
	if desc.MediaType.IsIndex() {
		check(remote.WriteIndex(must(name.NewTag(ref)), must(top.ImageIndex(desc.Digest)), auth))
	} else {
		check(remote.Write(must(name.NewTag(ref)), must(top.Image(desc.Digest)), auth))
	}
	return ref
}

func (f *fixture) pull(name string) error {
	_, err := f.Pull(f.t.Context(), must(imagestore.ParseReference(name)))
	return err
}

func TestPull(t *testing.T) {
	r, l, f := startRegistry(t, false), layout{}, newFixture(t)
	old := l.image(layerOf("a b"), layerOf(".wh.a"))
	index := l.index(on("linux/s390x", l.foreignImage()), on(hostPlatform, old))
	ref := r.push(l, index, "app:v1")

	f.wantRefused(f.pull(r.address+"/app:absent"), "does not have it")
	f.wantRefused(f.pull(ref+"@sha256:"+strings.Repeat("0", 64)), "does not have it")
	f.wantRefused(f.pull(r.push(l, l.foreignImage(), "app:foreign")), "is for linux/s390x")
	f.wantRefused(f.pull(r.push(l, l.index(on("linux/s390x", l.foreignImage())), "app:foreign")), "is for linux/s390x")

	var last Progress
	f.Progress = func(p Progress) { last = p }
	check(f.pull(ref))
	f.wantTree(ref, "b")
	if last.Layer != 2 || last.Layers != 2 || last.Done == 0 {
		t.Errorf("progress ended at %+v", last)
	}
	last = Progress{}
	if check(f.pull(ref)); last != (Progress{}) {
		t.Error("a stored image was fetched again")
	}

	check(f.pull(r.push(l, l.image(layerOf("new")), "app:v1")))
	f.wantTree(ref, "new")
	for _, pin := range []v1.Descriptor{old, index} {
		pinned, fresh := ref+"@"+pin.Digest.String(), newFixture(t)
		f.wantTree(pinned, "b")
		check(fresh.pull(pinned))
		fresh.wantTree(pinned, "b")
	}
}

func TestPullVerifiesWhatTheRegistrySends(t *testing.T) {
	r, l, f := startRegistry(t, false), layout{}, newFixture(t)
	image := l.image(layerOf("a"))
	index := l.index(on(hostPlatform, image))
	ref := r.push(l, index, "app:v1")
	for _, part := range []v1.Descriptor{index, image, l.parts(image).Config, l.parts(image).Layers[0]} {
		path := filepath.Join(r.data, "docker/registry/v2/blobs/sha256", part.Digest.Hex[:2], part.Digest.Hex, "data")
		original := must(os.ReadFile(path))
		altered := []byte(strings.Replace(string(original), "mediaType", "MediaType", 1))
		if string(altered) == string(original) {
			altered[9] ^= 1
		}
		check(os.WriteFile(path, altered, 0o600))
		f.wantRefused(f.pull(ref), part.Digest.Hex)
		check(os.WriteFile(path, original, 0o600))
	}
	check(f.pull(ref))
}

func TestPullUsesDockerCredentials(t *testing.T) {
	r, l, f := startRegistry(t, true), layout{}, newFixture(t)
	ref := r.push(l, l.image(layerOf("private")), "app:v1")
	configure := func(text string) {
		check(os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(text), 0o600))
	}
	signIn := func(password string) {
		configure(fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.address, base64.StdEncoding.EncodeToString([]byte("user:"+password))))
	}
	f.wantRefused(f.pull(ref), "docker login")
	signIn("wrong")
	f.wantRefused(f.pull(ref), "docker login")
	signIn("secret")
	check(f.pull(ref))
	f.wantTree(ref, "private")

	helpers := t.TempDir()
	check(os.WriteFile(helpers+"/docker-credential-test", []byte("#!/bin/sh\nread host; echo '{\"Username\":\"user\",\"Secret\":\"secret\"}'\n"), 0o700))
	t.Setenv("PATH", helpers)
	configure(`{"credsStore": "test"}`)
	check(newFixture(t).pull(ref))
}

type fakeNetwork struct{ reached bool }

func (n *fakeNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	n.reached = true
	return nil, io.EOF
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for url, allowed := range map[string]bool{
		"http://127.0.0.2:5000": true, "http://localhost": true, "http://[::1]:5000": true, "https://10.0.0.1": true,
		"http://10.0.0.1:5000": false, "http://localhost.example.test": false,
	} {
		guard := newTransport(false, stallTimeout).(requireTLS)
		network := &fakeNetwork{}
		guard.next = network
		if _, err := guard.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)); network.reached != allowed {
			t.Errorf("%s: reached is %v: %v", url, network.reached, err)
		}
	}
}

func TestSilentServerIsGivenUpOn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	_, err := (&http.Client{Transport: newTransport(false, time.Millisecond)}).Get(server.URL)
	wantError(t, err, "timeout")
}
