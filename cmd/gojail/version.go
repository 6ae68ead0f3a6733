package main

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gojail/gojail/internal/front/options"
)

// version is set by the linker: -X main.version=1.2.3.
var version string

func versionCommand() (*pflag.FlagSet, action) {
	flags := options.NewFlagSet("gojail version")
	return withParsed(flags, func([]string) int {
		if flags.NArg() > 0 {
			return fail(errors.New("version takes no arguments"))
		}
		platform := runtime.GOOS + "/" + runtime.GOARCH
		return printText(fmt.Sprintf("gojail %s (%s, %s)\n", currentVersion(), runtime.Version(), platform))
	})
}

// currentVersion falls back on the module's, which Go derives from the tag or the commit.
func currentVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return strings.TrimPrefix(build.Main.Version, "v")
	}
	return "devel"
}
