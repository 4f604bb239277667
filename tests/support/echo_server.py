"""A server on the SDK that lists a file's tools and answers with what it was sent: `python echo_server.py TOOLS`."""

import asyncio
import json
import sys
from pathlib import Path

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    return types.ListToolsResult.model_validate_json(Path(sys.argv[1]).read_bytes())  # noqa: ASYNC240


async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(text=json.dumps([params.name, params.arguments]))])


async def main():
    server = Server("echo", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
