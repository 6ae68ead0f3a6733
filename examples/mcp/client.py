"""Drives `gojail mcp` with the official Python SDK, as an agent's host would.

Usage: python client.py [PATH-TO-GOJAIL [FLAG...]]
"""

import asyncio
import base64
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import ImageContent, TextContent

# Plotting would need matplotlib in the jail, so this saves a ready-made picture of one pixel.
SAVE_IMAGE = """
import base64, pathlib
pathlib.Path("/tmp/out/pixel.png").write_bytes(base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="))
"""


async def call(session: ClientSession, tool: str, /, **arguments: object) -> None:
    """Prints what a model would see, and then a field as a program would read it."""
    result = await session.call_tool(tool, arguments)
    print(f"> {tool}{' failed' if result.isError else ''}")
    for content in result.content:
        if isinstance(content, TextContent):
            print(content.text.rstrip())
        elif isinstance(content, ImageContent):
            print(f"[{content.mimeType}, {len(base64.b64decode(content.data))} bytes]")
    fields = result.structuredContent or (result.meta or {}).get("gojail/result", {})  # the latter beside images
    if "exit_code" in fields:
        print("exit_code =", fields["exit_code"])


async def main(gojail: str = "gojail", *flags: str) -> None:
    # The SDK passes on only a few variables unless told; this one places the audit log.
    env = {name: os.environ[name] for name in ["XDG_STATE_HOME"] if name in os.environ}
    server = StdioServerParameters(command=gojail, args=["mcp", *flags], env=env)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        print("tools:", *sorted(tool.name for tool in (await session.list_tools()).tools))
        await call(session, "run_command", command=["wc", "-l"], stdin="a\nb\n")
        await call(session, "run_code", language="python", code=SAVE_IMAGE)
        await call(session, "run_code", code="numbers = range(101)", session="notebook")
        await call(session, "run_code", code="sum(numbers)", session="notebook")
        await call(session, "write_file", path="tick.sh", content="echo tick; sleep 60", session="notebook")
        await call(session, "run_command", command=["sh", "tick.sh"], background=True, session="notebook")
        await call(session, "stop_background", session="notebook")
        await call(session, "close_session", session="notebook")
        await call(session, "run_code", language="bash", code="sleep 60", timeout_seconds=0.2)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
