package snippet

import (
	_ "embed"
	"slices"
)

// A Cache is what a compiler would otherwise make again for each program. It is built once, from nothing of a job's.
type Cache struct {
	Target  string // where the compiler looks for it
	NeedsIn string // code without this text has no use for it
	What    string

	// The compiler fills /tmp/out when it is given these.
	Args, Env []string
	Files     map[string][]byte
}

const (
	// GoCache is where Go looks by itself.
	GoCache = "/tmp/.cache/go-build"
	// GoTrimNote takes the place of trim.txt, the one file in its cache that Go insists on writing.
	GoTrimNote = "/tmp/.cache/go-trimmed"

	headers = "/etc/gojail/headers"
)

//go:embed strip_types.cjs
var stripTypes string

func compiled() []Language {
	binary := Command{Programs: []string{"./main"}}
	cppFlags := []string{"-O2", "-std=gnu++2a", "-pthread"} // a precompiled header is used only with its own
	return []Language{
		{
			Name: "c", File: "main.c", Run: binary, Install: "install a C compiler, as with apt install gcc libc6-dev",
			Compile:  Command{[]string{"gcc", "cc", "clang"}, []string{"-O2", "-pthread", "-o", "main", "main.c", "-lm"}},
			Sample:   "#include <stdio.h>\nint main(void) { return 0; }\n",
			openings: []string{"#include", "int main"}, syntax: likeC(), rank: yielding,
		},
		{
			Name: "cpp", Aliases: []string{"c++", "cc", "cxx"},
			File: "main.cpp", Run: binary, Install: "install a C++ compiler, as with apt install g++",
			Compile: Command{[]string{"g++", "c++", "clang++"}, slices.Concat(cppFlags, []string{"-I" + headers, "-o", "main", "main.cpp"})},
			Sample:  "#include <cstdio>\nint main() {}\n",
			Cache: &Cache{
				Target: headers, NeedsIn: "bits/stdc++.h", What: "bits/stdc++.h",
				Args: slices.Concat(cppFlags, []string{"-x", "c++-header", "all.h", "-o", "out/bits/stdc++.h.gch"}),
				Files: map[string][]byte{
					"all.h":             []byte("#include <bits/stdc++.h>\n"),
					"out/bits/stdc++.h": []byte("#include_next <bits/stdc++.h>\n"), // for where the precompiled one cannot serve
				},
			},
			openings: []string{"#include", "int main", "using "}, syntax: likeC(), rank: yielding,
		},
		{
			Name: "go", Aliases: []string{"golang"},
			File: "main.go", Run: binary, IsStatic: true, Install: "install Go, as with apt install golang-go",
			Compile: Command{[]string{"go"}, []string{"build", "-buildmode=exe", "-ldflags=-s -w", "-o", "main", "main.go"}},
			Sample:  "package main\nfunc main() {}\n",
			Cache: &Cache{
				Target: GoCache, What: "Go's standard library", Args: []string{"build", "std"}, Env: []string{"GOCACHE=/tmp/out"},
			},
			openings: []string{"package "}, syntax: likeC("`"), rank: yielding,
		},
		{
			Name: "java", File: "Main.java", Install: "install a JDK, as with apt install default-jdk-headless",
			Run: Command{[]string{"java"}, []string{"-ea", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xss64m", "-cp", ".", "Main"}},
			Compile: Command{[]string{"javac"}, []string{
				"-J-XX:+UseSerialGC", "-J-XX:-UsePerfData", "-J-XX:TieredStopAtLevel=1",
				"-proc:none", "-encoding", "UTF-8", "-d", ".", "Main.java",
			}},
			Sample:   "class Main {}\n",
			openings: []string{"import ", "public ", "class "}, syntax: likeC(`"""`), rank: yielding,
		},
		{
			Name: "rust", Aliases: []string{"rs"},
			File: "main.rs", Run: binary, IsStatic: true, Install: "install Rust and a linker, as with apt install rustc gcc",
			Compile: Command{[]string{"rustc"}, []string{
				"-O", "--edition=2021", "--crate-type=bin", "-Cstrip=debuginfo", "-o", "main", "main.rs",
			}},
			Sample:   "fn main() {}\n",
			openings: []string{"use ", "fn "}, syntax: likeC(`"`), rank: yielding,
		},
		{
			Name: "typescript", Aliases: []string{"ts", "cts", "mts"},
			File: "main.ts", Run: Command{node, []string{"main.js"}}, Install: "install Node.js 22.13 or later, from nodejs.org",
			Compile:  Command{node, []string{"--no-warnings", "-e", stripTypes, "main.ts"}},
			openings: []string{"import ", "const ", "let ", "function ", "console.", "interface "}, syntax: likeC("`"), rank: yielding,
		},
	}
}
