package mcp

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// reportKey is where, in _meta, a result with images has its report.
const reportKey = "gojail/result"

// addRunTool adds a tool whose answer is a run's result.
//
// Codex and opencode hide a result's images if it has structured content, and a tool with an output schema
// must always give that. The SDK infers a schema from a handler's type, so only the first handler has one.
func addRunTool[In any](server *mcp.Server, alwaysStructured bool, tool *mcp.Tool,
	run func(context.Context, In) outcome,
) {
	type request = *mcp.CallToolRequest
	if alwaysStructured {
		mcp.AddTool(server, tool, func(ctx context.Context, _ request, in In) (*mcp.CallToolResult, report, error) {
			result, r := answer(run(ctx, in))
			return result, r, nil
		})
		return
	}
	mcp.AddTool(server, tool, func(ctx context.Context, _ request, in In) (*mcp.CallToolResult, any, error) {
		result, r := answer(run(ctx, in))
		if hasImages := len(result.Content) > 1; hasImages {
			result.StructuredContent, result.Meta = nil, mcp.Meta{reportKey: r}
		}
		return result, nil, nil
	})
}

func answer(result outcome) (*mcp.CallToolResult, report) {
	r, images := newReport(result)
	return &mcp.CallToolResult{
		Content:           append([]mcp.Content{&mcp.TextContent{Text: r.String()}}, images...),
		StructuredContent: r, // the SDK leaves it out of a failure
		IsError:           result.isFailure(),
	}, r
}
