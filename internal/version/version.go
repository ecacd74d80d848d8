// Package version names the build of a program.
package version

import (
	"runtime"
	"runtime/debug"
	"strings"
)

// Module is the version that the go command stamped into the program.
func Module() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

// Full is what --version prints after the program's name.
func Full() string { return Module() + " " + runtime.Version() }
