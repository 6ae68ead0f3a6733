package config

import (
	"slices"
	"strings"
	"testing"
)

func callerEnv(name string) (string, bool) { return " from caller ", name == "INHERITED" }

const envSample = `# comment
PLAIN=a b=c #5
export SPACED = café

EMPTY=
INHERITED
UNSET
DOUBLE=" it's \n $HOME " # goes
SINGLE='{"a": 1}'
export=1
`

func TestReadEnvFile(t *testing.T) {
	want := []string{"PLAIN=a b=c #5", "SPACED=café", "EMPTY=", "INHERITED= from caller ",
		`DOUBLE= it's \n $HOME `, `SINGLE={"a": 1}`, "export=1"}
	for how, text := range asSaved(envSample) {
		if got, err := ReadEnvFile(fileWith(t, text), callerEnv); !slices.Equal(got, want) || err != nil {
			t.Errorf("%s: %q, %v", how, got, err)
		}
	}
}

func TestEnvFileErrors(t *testing.T) {
	wantErrors(t, func(path string) error { _, err := ReadEnvFile(path, callerEnv); return err }, map[string]string{
		"A=s3cret # note":      ":1: a lone #",
		"A=1\n=s3cret":         ":2: expected NAME=value",
		"TOKEN: s3cret":        ":1: expected NAME=value",
		"s3cret/+A==":          ":1: expected NAME=value",
		"A=\"s3cret\ns3cret\"": ":1: the value's quote is not closed",
		`A="s3cret\"s3cret"`:   ":1: text follows",
		`A="s3cret"#s3cret`:    ":1: text follows",
		"A=s3cret\xe9":         ":1: the line is not UTF-8",
	})
}

func FuzzReadEnvFile(f *testing.F) {
	f.Add(envSample)
	f.Fuzz(func(t *testing.T, text string) {
		pairs, _ := parseEnv(text, callerEnv)
		for _, pair := range pairs {
			if name, _, ok := strings.Cut(pair, "="); !ok || name == "" || strings.ContainsAny(name, " \t") || strings.Contains(pair, "\n") {
				t.Errorf("%q gave %q", text, pair)
			}
		}
	})
}
