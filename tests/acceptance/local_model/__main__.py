"""One run against a real server that speaks Messages. It tests the protocol, the look and the repair, not the plan."""

import argparse
import os
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from tests.support.server import Server

# Few tools, so that the prompt fits a small model's context.
_POLICY = """\
max_look_calls = 2
max_replans = 0

[tools]
allow = ["read_file", "synthesize"]
deny = ["*_files", "write_file", "edit_file", "move_file", "copy_file", "delete_file", "*search", "wait", "agent",
        "run_command", "http_*"]
"""
_TASK = "Read README.md, and then plan how to sum it up in one sentence."
_REPAIR = "Fix only these faults"


def main():
    parser = argparse.ArgumentParser(prog="make local-model", description=__doc__)
    parser.add_argument("url", metavar="URL")
    parser.add_argument("model", metavar="MODEL")
    options = parser.parse_args()
    # Whatever this shell is set up for, the trial reaches no other model, database or data folder.
    ours = [name for name in os.environ if name.startswith(("ANTHROPIC_", "AGENTUI_"))]
    unset = dict.fromkeys([*ours, "DATABASE_URL", "REDIS_URL"])
    with tempfile.TemporaryDirectory(prefix="agentui-local-") as folder:
        given = {"ANTHROPIC_BASE_URL": options.url, "AGENTUI_MODEL": options.model, "AGENTUI_DATA": f"{folder}/data"}
        server = Server(Path(folder), **unset | given, DJANGO_SETTINGS_MODULE="agentui.settings")
        doctor = server.command("doctor", check=False)
        print(doctor.stdout + doctor.stderr, flush=True)
        if doctor.returncode:
            return 1
        server.policy.write_text(_POLICY)
        try:
            faults = _try(server.start().api())
        finally:
            server.stop()
    print("\n".join(faults) or "The protocol held.")
    return 1 if faults else 0


def _try(api):
    planned = _follow(api, api.call("POST", "/runs", {"task": _TASK, "preview": True})["id"])
    events = api.events(planned["id"])
    last_turns = [e["data"]["request"]["turns"][-1]["content"] for e in events if e["kind"] == "call.started"]
    looks = sum(isinstance(content, list) for content in last_turns)
    repairs = sum(isinstance(content, str) and _REPAIR in content for content in last_turns)
    print(f"Calls that carried a tool's result: {looks}. Calls that asked for a repair: {repairs}.")
    if not (looks and repairs):
        print("What has a count of 0 was not tried, since this model did not get there.")
    faults = [f"A call failed: {e['data']['error']}" for e in events if e["kind"] == "call.failed"]
    if planned["status"] == "failed" and not planned["error"].startswith("The model"):
        faults.append(f"Planning broke: {planned['error']}")
    return faults


def _follow(api, run):
    """Wait for as long as the model takes, and print what it was asked and what it said."""
    while api.run(run)["status"] in ("planning", "running"):
        time.sleep(2)
    state, began = api.run(run), None
    for event in api.events(run):
        kind, data, at = event["kind"], event["data"], datetime.fromisoformat(event["at"])
        if kind == "call.started":
            began = at
        elif kind == "call.succeeded":
            tokens = f"{data['input_tokens']} in, {data['cache_read_tokens']} cached, {data['output_tokens']} out"
            said = f"{data['reply']['stop_reason']} {data['reply']['text'][:100]!r}"
            print(f"  call: {(at - began).total_seconds():.0f} s, {tokens}: {said}")
        elif kind in ("tool.succeeded", "tool.failed", "tool.refused"):
            print(f"  {kind}: {data['asked']}")
    print(f"Run {run}: {state['status']}, ${state['usage']['cost_usd']}. {state['error'] or ''}\n", flush=True)
    return state


if __name__ == "__main__":
    sys.exit(main())
