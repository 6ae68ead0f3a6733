package mcp

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/jail"
)

type object = map[string]any

// These get through to a server that is busy.
const (
	closeTool = "close_session"
	stopTool  = "stop_background"
)

func (c *command) newServer(t *tools, spec jail.Spec, options jail.PoolOptions) *mcp.Server {
	server := mcp.NewServer(
		&mcp.Implementation{Name: "gojail", Version: c.version},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}},
	)
	writesLast := new(spec.OutputDir != "" ||
		slices.ContainsFunc(spec.Volumes, func(v jail.Volume) bool { return v.Mode == jail.ReadWrite }))
	reach := &mcp.ToolAnnotations{DestructiveHint: writesLast, OpenWorldHint: new(len(openHosts(&spec.Network)) > 0)}
	walls := describeJail(spec)
	addRunTool(server, c.alwaysStructured, &mcp.Tool{
		Name: "run_code", Title: "Run code in a jail", Annotations: reach,
		Description: "Runs code in a Linux jail, and returns what it printed. " + describeSessions(options) + " " +
			describeNotebook + "\n" + describeLanguages(spec) + "\n" + walls,
		InputSchema: runSchema("code", withJudging(object{
			"code":     text("The whole program, bare or in a Markdown fence."),
			"language": text("The code's language. By default the fence's, or else python."),
			"block":    text("Which of several fenced blocks to run: all (the default), first or last."),
		})),
	}, t.runCode)
	addRunTool(server, c.alwaysStructured, &mcp.Tool{
		Name: "run_command", Title: "Run a command in a jail", Annotations: reach,
		Description: "Runs a program in a Linux jail, and returns what it printed. " + describeSessions(options) + "\n" + walls,
		InputSchema: runSchema("command", object{"command": object{
			"type": "array", "items": object{"type": "string"}, "minItems": 1,
			"description": `The program and its arguments, such as ["ls", "-l"]. No shell reads them; for one, give ["sh", "-c", "..."].`,
		}}),
	}, t.runCommand)
	mcp.AddTool(server, &mcp.Tool{
		Name: closeTool, Title: "Close a session",
		Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		Description: "Ends a session: stops what it is running, and discards its variables and files.",
		InputSchema: sessionSchema(object{}),
	}, t.closeSession)
	c.addBackgroundTools(server, t)
	addFileTools(server, t, writesLast)
	return server
}

func (c *command) addBackgroundTools(server *mcp.Server, t *tools) {
	id := object{"type": "integer", "minimum": 1, "description": "The step's background_id. By default the session's latest."}
	addRunTool(server, c.alwaysStructured, &mcp.Tool{
		Name: "read_output", Title: "Read a background step's output",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
		Description: "Returns what a background step has printed since it was last read, and how it ended if it has.",
		InputSchema: sessionSchema(object{"id": id, "wait_seconds": object{
			"type": "number", "minimum": 0, "maximum": maxWait.Seconds(), "description": "Wait up to this long for it to end.",
		}}),
	}, t.readOutput)
	addRunTool(server, c.alwaysStructured, &mcp.Tool{
		Name: stopTool, Title: "Stop a background step",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), IdempotentHint: true, OpenWorldHint: new(false)},
		Description: "Kills a background step with all that it has started, and returns the rest of its output.",
		InputSchema: sessionSchema(object{"id": id}),
	}, t.stopBackground)
}

func addFileTools(server *mcp.Server, t *tools, writesLast *bool) {
	path := text("A file in the jail. A relative path is taken from the working directory.")
	lineNumber := func(description string) object {
		return object{"type": "integer", "minimum": 1, "description": description}
	}
	writes := &mcp.ToolAnnotations{DestructiveHint: writesLast, OpenWorldHint: new(false)}
	addTextTool(server, &mcp.Tool{
		Name: "read_file", Title: "Read a file",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
		Description: "Returns lines of a text file, or an image, from a session's /tmp or the user's directories.",
		InputSchema: sessionSchema(object{
			"path": path, "start_line": lineNumber("The first line to return; 1 by default."),
			"end_line": lineNumber("The last line to return; by default as many as fit."),
		}, "path"),
	}, t.readFile)
	addTextTool(server, &mcp.Tool{
		Name: "write_file", Title: "Write a file", Annotations: writes,
		Description: "Creates or replaces a file in a session, with the directories on its way.",
		InputSchema: sessionSchema(object{"path": path, "content": text("The whole of the file.")}, "path", "content"),
	}, t.writeFile)
	addTextTool(server, &mcp.Tool{
		Name: "edit_file", Title: "Edit a file", Annotations: writes,
		Description: "Replaces one passage of a text file in a session.",
		InputSchema: sessionSchema(object{
			"path": path, "old": text("The exact text to replace. It must be in the file just once."),
			"new": text("What takes its place."),
		}, "path", "old", "new"),
	}, t.editFile)
	description := "Shows, as a diff, all that a session has changed in the user's directories."
	if t.patch != nil {
		description += " It also hands the user the whole patch, in place of the last one: call it when your work is done."
	}
	addTextTool(server, &mcp.Tool{
		Name: "show_changes", Title: "Show a session's changes", Description: description,
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.patch == nil, DestructiveHint: new(false), OpenWorldHint: new(false)},
		InputSchema: sessionSchema(object{"path": text("Show only this file or directory.")}),
	}, t.showChanges)
}

// The input schemas are written out because inferred ones give a list the two types null
// and array, which not every model's API accepts.
func schema(properties object, required ...string) object {
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func sessionSchema(properties object, required ...string) object {
	properties["session"] = text("The session's name.")
	return schema(properties, append(required, "session")...)
}

func runSchema(required string, properties object) object {
	properties["session"] = text("Any name, to share one jail with the other calls that give it.")
	properties["workdir"] = text("The working directory, for this call only.")
	properties["background"] = object{"type": "boolean",
		"description": "In a session: return at once and leave it running, as for a server. See read_output and " + stopTool + "."}
	properties["stdin"] = text("The program's standard input.")
	properties["files"] = object{
		"type": "object", "additionalProperties": object{"type": "string"},
		"description": `Text files to write beneath /tmp first, by name: {"data.csv": "a,b\n1,2\n"}.`,
	}
	properties["timeout_seconds"] = object{"type": "number", "minimum": 0.001,
		"description": "A shorter time limit than the server's. A longer one is refused."}
	return schema(properties, required)
}

func text(description string) object { return object{"type": "string", "description": description} }
