package imagestore

import (
	"errors"
	"fmt"
	"strings"
)

const (
	defaultRegistry = "docker.io"
	defaultTag      = "latest"
	digestPrefix    = "sha256:"

	maxNameLength = 255
	maxTagLength  = 128

	digits       = "0123456789"
	hexDigits    = digits + "abcdef"
	lowerOrDigit = digits + "abcdefghijklmnopqrstuvwxyz"
	upper        = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// Reference is a parsed NAME[:TAG][@DIGEST].
type Reference struct {
	Repository string // with its registry, always
	Tag        string // empty only beside a Digest
	Digest     string // if set, it alone chooses the image within Repository
}

// ParseReference follows Docker's grammar and fills in Docker's defaults.
func ParseReference(text string) (Reference, error) {
	ref, err := parseReference(text)
	if err != nil {
		return Reference{}, fmt.Errorf("%.500q is not an image reference (NAME[:TAG][@sha256:DIGEST]): %w", text, err)
	}
	return ref, nil
}

func parseReference(text string) (ref Reference, err error) {
	if strings.Contains(text, "://") {
		return ref, errors.New("leave out the URL scheme")
	}
	name, digest, pinned := strings.Cut(text, "@")
	if pinned && !IsDigest(digest) {
		return ref, errors.New("a digest is sha256: and 64 lower-case hex digits")
	}
	ref.Digest = digest

	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, ref.Tag = name[:colon], name[colon+1:]
		if !isTag(ref.Tag) {
			return ref, fmt.Errorf("a tag is 1 to %d letters, digits, '_', '.' and '-', and starts with neither of the last two", maxTagLength)
		}
	} else if !pinned {
		ref.Tag = defaultTag
	}

	registry, path, found := strings.Cut(name, "/")
	switch {
	case !found || registry != "localhost" && !strings.ContainsAny(registry, ".:"):
		registry, path = defaultRegistry, name
	case registry == "index."+defaultRegistry:
		registry = defaultRegistry
	case !isRegistry(registry):
		return ref, errors.New("a registry is HOST or HOST:PORT")
	}
	if registry == defaultRegistry && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	for component := range strings.SplitSeq(path, "/") {
		if !isPathComponent(component) {
			return ref, errors.New("a name is lower-case letters and digits, joined by '/', '.', '_' or '-'")
		}
	}
	ref.Repository = registry + "/" + path
	if len(ref.Repository) > maxNameLength {
		return ref, fmt.Errorf("a name is at most %d characters, registry included", maxNameLength)
	}
	return ref, nil
}

// String is the shortest usual spelling, as `docker images` shows it.
func (r Reference) String() string {
	name := r.Repository
	if path, ok := strings.CutPrefix(name, defaultRegistry+"/"); ok {
		for _, short := range []string{strings.TrimPrefix(path, "library/"), path} {
			if same, err := parseReference(short); err == nil && same.Repository == r.Repository {
				name = short
				break
			}
		}
	}
	if r.Tag != "" {
		name += ":" + r.Tag
	}
	if r.Digest != "" {
		name += "@" + r.Digest
	}
	return name
}

// IsDigest reports whether text is a well-formed SHA-256 digest, and so safe in a path.
func IsDigest(text string) bool {
	hex, ok := strings.CutPrefix(text, digestPrefix)
	return ok && len(hex) == 64 && madeOf(hex, hexDigits)
}

func isTag(tag string) bool {
	return madeOf(tag, lowerOrDigit+upper+"_.-") && len(tag) <= maxTagLength && tag[0] != '.' && tag[0] != '-'
}

func isRegistry(registry string) bool {
	host := registry
	if colon := strings.LastIndexByte(registry, ':'); colon > strings.LastIndexByte(registry, ']') {
		host = registry[:colon]
		if !madeOf(registry[colon+1:], digits) {
			return false
		}
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return madeOf(host[1:len(host)-1], hexDigits+"ABCDEF:")
	}
	for label := range strings.SplitSeq(host, ".") {
		if !madeOf(label, lowerOrDigit+upper+"-") || label != strings.Trim(label, "-") {
			return false
		}
	}
	return true
}

// isPathComponent accepts words joined by ".", "_", "__" or any number of "-".
func isPathComponent(component string) bool {
	for {
		rest := strings.TrimLeft(component, lowerOrDigit)
		if rest == component || rest == "" {
			return rest != component
		}
		component = strings.TrimLeft(rest, "._-")
		joint := rest[:len(rest)-len(component)]
		if joint != "." && joint != "_" && joint != "__" && !madeOf(joint, "-") {
			return false
		}
	}
}

func madeOf(text, alphabet string) bool {
	return text != "" && strings.TrimLeft(text, alphabet) == ""
}
