// Package fullbuild hands a command over from the lean build of gojail to the full one.
//
// Every linked package is initialised at every start. So `make build` compiles the command twice:
// with -tags lean, which leaves out net/http, crypto and the rarer verbs, and in full. The lean
// build carries the full one in its file (tools/carry, pid1.Trailer).
package fullbuild
