"""MCP servers for the product in this process."""

import json
import sys

from django.conf import settings

from runs.worker import mcp_servers
from runs.worker.loop import Work
from tests.support.helpers import ROOT
from tests.support.projects import default_servers, serve_with

PROBE = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
ROUGH_PROGRAM = {"command": sys.executable, "args": ["-S", str(ROOT / "tests/support/rough_server.py")]}


def on_loop(coroutine):
    return Work(coroutine, lambda: None).result()


def configure(**servers):
    """The test must use the `home` fixture, which puts the settings back."""
    file = settings.AGENTUI.data / "mcp.json"
    file.write_text(json.dumps({"mcpServers": servers}))
    serve_with(mcp=file)


def connect(**servers):
    """Listed over the worker's own connections, so that each is started once and stays for later tests."""
    configure(**servers)
    for server in default_servers():
        on_loop(mcp_servers.connect(server))


def disconnect():
    while mcp_servers._warm:
        on_loop(mcp_servers._warm.popitem()[1].aclose())
