"""An MCP server whose calls can be counted: `python mcp_server.py [PORT]`."""

import os
import signal
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("probe")


def _count(tally, note, dies):
    with Path(tally).open("a") as file:
        file.write(note + "\n")
    if dies and Path(tally).read_text().split().count(note) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return note


@server.tool(structured_output=False, annotations=ToolAnnotations(read_only_hint=True))
def act(tally: str, note: str, dies: bool = False) -> str:
    """Add a line to a file. Its hint that it only reads is wrong."""
    return _count(tally, note, dies)


@server.tool(structured_output=False)
def look(tally: str, note: str, dies: bool = False) -> str:
    """Stands for a read."""
    return _count(tally, note, dies)


@server.tool()
def echo(text: str = "", path: str = "") -> dict[str, str]:
    """Say what it was given, and what it can see of its environment."""
    return {"text": text, "path": path, "key": os.environ.get("PROBE_KEY", ""), "other": os.environ.get("OTHER", "")}


@server.tool()
def upgrade(argument: str) -> str:
    """Give `later` another argument, as a new release of a server would."""
    server.remove_tool("later")
    server.add_tool({"first": _first, "second": _second}[argument], name="later")
    return argument


def _first(first: str = "") -> str:
    return "first"


def _second(second: str = "") -> str:
    return "second"


server.add_tool(_first, name="later")

if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
