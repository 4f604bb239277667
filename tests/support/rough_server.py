"""An MCP server with no SDK, so it starts at once and can misbehave: `python rough_server.py [TOOLS]`.

TOOLS is a file with a `tools/list` reply, to give in place of its own.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

NAMES = ("say it.v2", "fail", "slow", "reply", "flood")
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
_writing = threading.Lock()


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
            if name not in NAMES:
                return reply | {"result": {"content": [{"type": "text", "text": json.dumps([name, args])}]}}
            if name == "reply":
                return reply | {"result": args["result"]}
            if name == "flood":
                for _ in range(args["megabytes"]):
                    sys.stderr.buffer.write(b"chatter\n" * 125_000)
            if name == "slow":
                Path("begun").touch()
                while not Path("gate").exists():
                    time.sleep(0.01)
            text = "x" * args.get("padding", 0) + os.environ.get("ROUGH_KEY", "")
            result = {"result": {"content": [{"type": "text", "text": text}], "isError": name == "fail"}}
            return result | reply if args.get("id_last") else reply | result
    return reply | {"error": {"code": -32601, "message": "Not now"}}


def _serve(line):
    request = json.loads(line)
    if tally := os.environ.get("ROUGH_TALLY"):
        with Path(tally).open("a") as file:
            file.write(request["method"] + "\n")
    if reply := answer(request):
        with _writing:
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        TOOLS = json.loads(Path(sys.argv[1]).read_bytes())["tools"]
    print("Using", os.environ.get("ROUGH_KEY"), flush=True)
    for line in sys.stdin:
        threading.Thread(target=_serve, args=(line,), daemon=True).start()
