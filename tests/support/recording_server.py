"""An MCP server that writes down each call as it arrives: `python recording_server.py TOOLS.json CALLS.jsonl`."""

import json
import sys
from pathlib import Path


def result_of(request):
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "recording", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": {"protocolVersion": "2025-06-18", **about}}
        case "tools/list":
            return {"result": {"tools": json.loads(Path(sys.argv[1]).read_text())}}
        case "tools/call":
            with Path(sys.argv[2]).open("a") as calls:
                calls.write(json.dumps(request["params"].get("arguments")) + "\n")
            fails = request["params"]["name"] == "fail"
            return {"result": {"content": [{"type": "text", "text": "No" if fails else "Done"}], "isError": fails}}
    return {"error": {"code": -32601, "message": "Unknown method"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | result_of(request)), flush=True)
