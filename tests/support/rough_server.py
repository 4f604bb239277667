"""An MCP server with no SDK, so it starts at once and can misbehave: `python rough_server.py`."""

import json
import os
import sys
import threading
import time
from pathlib import Path

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("say it.v2", "fail", "slow")]


def answer(request):
    """None for a notification."""
    if "id" not in request:
        return None
    reply, args = {"jsonrpc": "2.0", "id": request["id"]}, request.get("params", {}).get("arguments", {})
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "rough", "version": "1"}, "capabilities": {"tools": {}}}
            return reply | {"result": {"protocolVersion": "2025-06-18", **about}}
        case "tools/list" if not Path("unwell").exists():
            return reply | {"result": {"tools": TOOLS}}
        case "tools/call":
            name = request["params"]["name"]
            if name == "slow":
                Path("begun").touch()
                while not Path("gate").exists():
                    time.sleep(0.01)
            text = "x" * args.get("padding", 0) + os.environ.get("ROUGH_KEY", "")
            return reply | {"result": {"content": [{"type": "text", "text": text}], "isError": name == "fail"}}
    return reply | {"error": {"code": -32601, "message": "Not now"}}


def _serve(line):
    if reply := answer(json.loads(line)):
        os.write(1, json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    print("Using", os.environ.get("ROUGH_KEY"), flush=True)
    for line in sys.stdin:
        threading.Thread(target=_serve, args=(line,), daemon=True).start()
