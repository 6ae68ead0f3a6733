// Command dist builds a release: for each architecture an archive and a Debian package, and
// SHA256SUMS. The same source, version and Go give the same bytes. Run it in the checkout:
//
//	go run ./tools/dist VERSION [DIR]
//	go run ./tools/dist licenses DIR    # only the licences, for the wheel and the npm package
package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// validVersion suits a file name, a link flag and, through debianVersion, dpkg.
var validVersion = regexp.MustCompile(`^v?[0-9][0-9A-Za-z.+-]{0,62}$`)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 2 && args[0] == "licenses" {
		terms, err := licenses()
		if err != nil {
			return err
		}
		return terms.write(args[1])
	}
	if len(args) == 1 {
		args = append(args, "dist")
	}
	if len(args) != 2 {
		return errors.New("name the version, as in: make dist VERSION=1.2.3")
	} else if !validVersion.MatchString(args[0]) {
		return fmt.Errorf("%.80q is not a version: write it as 1.2.3 or 1.2.3-rc.1", args[0])
	}
	r, err := build(strings.TrimPrefix(args[0], "v"))
	if err != nil {
		return err
	}
	outputs := tree{}
	for _, arch := range architectures {
		name := fmt.Sprintf("gojail_%s_linux_%s", r.version, arch)
		if outputs[name+".tar.gz"], err = r.archive(name, arch); err != nil {
			return err
		}
		if outputs[fmt.Sprintf("gojail_%s_%s.deb", r.version, arch)], err = r.debianPackage(arch); err != nil {
			return err
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(outputs[name]), name)
	}
	outputs["SHA256SUMS"] = sums
	if err := outputs.write(args[1]); err != nil {
		return err
	}
	fmt.Print(string(sums))
	return nil
}
