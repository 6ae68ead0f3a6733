package imagestore

import (
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func spellings() map[string]Reference {
	return map[string]Reference{
		"python":                            {"docker.io/library/python", "latest", ""},
		"python:3.12-slim":                  {"docker.io/library/python", "3.12-slim", ""},
		"library/python":                    {"docker.io/library/python", "latest", ""},
		"index.docker.io/python:A_1":        {"docker.io/library/python", "A_1", ""},
		"a__b/c--d.e":                       {"docker.io/a__b/c--d.e", "latest", ""},
		"docker.io/a.b/c":                   {"docker.io/a.b/c", "latest", ""},
		"library/a/b":                       {"docker.io/library/a/b", "latest", ""},
		"localhost:5000":                    {"docker.io/library/localhost", "5000", ""},
		"localhost/app":                     {"localhost/app", "latest", ""},
		"[::1]:5000/app:v1":                 {"[::1]:5000/app", "v1", ""},
		"python@" + digest("a"):             {"docker.io/library/python", "", digest("a")},
		"127.0.0.1:1/a/b:v1@" + digest("a"): {"127.0.0.1:1/a/b", "v1", digest("a")},
	}
}

func TestParseReference(t *testing.T) {
	for text, want := range spellings() {
		if got, err := ParseReference(text); got != want || err != nil {
			t.Errorf("%s: got %#v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "Python", "a:", ":v1", "a:-x", "a b", "a\tb", "a\n", "../a", "a/../b", "/a", "a/", "a//b", "-a", "a..b", "a___b", "a.",
		"https://a.test/b", "a.test:x/b", "-a.test/b", "a@", "a@sha256:abc", "a@" + digest("A"), "a@" + digest("a") + "@" + digest("a"),
		"a:" + strings.Repeat("x", 129), strings.Repeat("x", 255),
	} {
		if got, err := ParseReference(text); err == nil {
			t.Errorf("%q was accepted as %#v", text, got)
		}
	}
}

// go-containerregistry accepts more than Docker's grammar, so it is the oracle for what we accept.
func FuzzParseReference(f *testing.F) {
	for text := range spellings() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseReference(text)
		if err != nil {
			return
		}
		if again, err := ParseReference(ref.String()); again != ref {
			t.Fatalf("%q prints as %q, which is %#v, %v", text, ref, again, err)
		}
		want, err := name.ParseReference(text)
		if err != nil && strings.HasPrefix(text, "[") {
			return // Docker's grammar does not check that the brackets hold an address.
		} else if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		repository, identifier := ref.Repository, ref.Digest
		if strings.HasPrefix(repository, "docker.io/") {
			repository = "index." + repository
		}
		if identifier == "" {
			identifier = ref.Tag
		}
		if repository != want.Context().Name() || identifier != want.Identifier() {
			t.Fatalf("%q: got %#v, want %s", text, ref, want.Name())
		}
	})
}
