package egress

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxSecrets = 64
	// A shorter value would turn up by chance in downloads, and be scrubbed out of them.
	minValue = 6
	maxValue = 16 << 10
)

// A Secret is a value that the proxy sends to some hosts on the jail's behalf.
type Secret struct {
	Name, Value string
	Hosts       []string
}

type secret struct {
	name, value string
	placeholder string
	hosts       []rule
}

func (r *Rules) addSecret(given Secret) error {
	value := strings.TrimSpace(given.Value) // as read from a file, it ends in a newline
	const letters, digits = "abcdefghijklmnopqrstuvwxyz_", "0123456789"
	switch name := strings.ToLower(given.Name); {
	case name == "" || !only(name, letters+digits) || only(name[:1], digits):
		return errors.New("--secret: write NAME=HOST, where NAME is the name of a variable, and not its value")
	case len(value) < minValue || len(value) > maxValue:
		return fmt.Errorf("--secret %s: its value must have from %d bytes to 16 KiB", given.Name, minValue)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Errorf("--secret %s: its value must be one line of text, since it goes in a header", given.Name)
	case len(given.Hosts) == 0:
		return fmt.Errorf("--secret %s has no host: write it as %[1]s=api.example.org", given.Name)
	}
	s := secret{name: given.Name, value: value, placeholder: placeholderOf(given.Name, len(value))}
	for _, text := range given.Hosts {
		host, err := parseDecrypted(strings.TrimSpace(text))
		if strings.Contains(text, value) {
			return fmt.Errorf("--secret %s: after the = come its hosts; the value is taken from the variable", s.name)
		} else if err != nil {
			return fmt.Errorf("--secret %s: the host %q: %w", s.name, withoutCredentials(text), err)
		}
		s.hosts = append(s.hosts, host)
	}
	r.allow = append(r.allow, s.hosts...)
	switch i := slices.IndexFunc(r.secrets, func(other secret) bool { return other.name == s.name }); {
	case i < 0 && len(r.secrets) == maxSecrets:
		return fmt.Errorf("--secret: the limit is %d secrets", maxSecrets)
	case i < 0:
		r.secrets = append(r.secrets, s)
	case r.secrets[i].value != value:
		return fmt.Errorf("--secret %s is given twice, with different values: keep one", s.name)
	default:
		r.secrets[i].hosts = append(r.secrets[i].hosts, s.hosts...)
	}
	return nil
}

// placeholderOf is the same in every run, so that one which was saved, as in a git remote, goes on working.
// It is no shorter than the value, so a reply can be scrubbed in place, and it needs no escaping anywhere.
func placeholderOf(name string, length int) string {
	sum := fnv.New64a()
	sum.Write([]byte(name))
	text := fmt.Sprintf("gojail%010x", sum.Sum64()&(1<<40-1))
	return text + strings.Repeat("x", max(length-len(text), 0))
}

// IsSecret reports whether a variable is a secret's.
func (r *Rules) IsSecret(name string) bool {
	return slices.ContainsFunc(r.secrets, func(s secret) bool { return s.name == name })
}

// SecretIn returns the name of a secret whose value is in one of the texts, or "".
func (r *Rules) SecretIn(texts ...string) string {
	for _, s := range r.secrets {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, s.value) }) {
			return s.name
		}
	}
	return ""
}

// Secrets lists them without their values.
func (r *Rules) Secrets() (listed []Secret) {
	for _, s := range r.secrets {
		listed = append(listed, Secret{Name: s.name, Hosts: spell(s.hosts)})
	}
	return listed
}
