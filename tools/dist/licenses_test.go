package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/gojail/gojail/internal/testenv"
)

func TestLicensesAreThoseOfTheLinkedPackages(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{
		"Licence.md": "", "NOTICE": "", "README": "", "license.go": "", "licenses/": "",
		"copied/COPYING": "theirs", "copied/deep/a.go": "", "unlinked/LICENSE": "",
	})
	found, err := module{dir, []string{"./copied/deep"}}.licenses()
	testenv.Check(t, err)
	got, want := slices.Sorted(maps.Keys(found)), []string{"Licence.md", "NOTICE", "copied/COPYING"}
	if !slices.Equal(got, want) || string(found["copied/COPYING"]) != "theirs" {
		t.Errorf("found %q, want %q", found, want)
	}
}
