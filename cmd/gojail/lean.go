//go:build lean

package main

// The lean build hands these over to the full one.
var benchCommand, completionCommand, doctorCommand, imageCommand, mcpCommand, serveCommand declaration
