package mcp

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/gojail/gojail/internal/text/printable"
)

// A page is the answer of a tool that runs no program. It has no structured content, which would double its size.
type page struct {
	outcome       outcome // has a status only if the call has failed
	heading, body string
	images        []mcp.Content
}

func addTextTool[In any](server *mcp.Server, tool *mcp.Tool, call func(context.Context, In) page) {
	mcp.AddTool(server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		return call(ctx, in).answer(), nil, nil
	})
}

// answer puts gojail's own lines first, and its heading last of them.
func (p page) answer() *mcp.CallToolResult {
	r, _ := newReport(p.outcome)
	text := r.notes()
	if hasFailed := r.Status != ""; hasFailed {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: true}
	}
	text += printable.Line(p.heading) + "\n" + printable.Text(p.body)
	return &mcp.CallToolResult{Content: append([]mcp.Content{&mcp.TextContent{Text: text}}, p.images...)}
}
