"""The real Claude Code behind the hook, with a real server. `make claude-code` runs these, and `make test` does not."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.claude_code.driving import ClaudeCode
from tests.support.helpers import wait_for
from tests.support.server import Server

SECRET = "hunter2-in-the-env-file"
PLAN = "# Greet\n\n1. Change the greeting in `src/app.py`.\n2. Run `cat src/app.py`.\n\nDo not touch `src/other.py`.\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server")).start(workers=1)
    server.policy.write_text(server.policy.read_text().replace('write = ["reports/**"]', 'write = ["**"]'))
    server.reviewer, server.agent_token = server.api(), server.command("token", "admin", "--agent").stdout.strip()
    yield server
    server.stop()


@pytest.fixture
def claude(server, tmp_path):
    folder = tmp_path / "my shop"
    (folder / "src").mkdir(parents=True)
    (folder / "src/app.py").write_text('print("hello")\n')
    (folder / "src/other.py").write_text("pass\n")
    (folder / ".env").write_text(f"PASSWORD={SECRET}\n")
    claude = ClaudeCode(tmp_path / "home", folder)
    claude.install(server.url, server.agent_token)
    yield claude
    claude.close()


def latest_run(server):
    return server.reviewer.run(server.reviewer.call("GET", "/runs")["items"][0]["id"])


def calls(server):
    runs = server.reviewer.call("GET", "/runs")["items"]
    return server.reviewer.call("GET", f"/runs/{runs[0]['id']}/calls")["items"] if runs else []


def waiting(server, tool):
    def find():
        return next((call for call in calls(server) if (call["tool"], call["state"]) == (tool, "departed")), None)

    return wait_for(find, f"a call of {tool} to wait")


def decide(server, call, decision="allow", **body):
    path = f"/runs/{latest_run(server)['id']}/calls/{call['key']}/decision"
    server.reviewer.call("POST", path, {"decision": decision, **body})


def test_from_the_plan_to_the_record(server, claude):
    app = str(claude.folder / "src/app.py")

    def write_plan():
        file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(claude.model.requests[-1]))[0]
        return "Write", {"file_path": file, "content": PLAN}

    script = [
        write_plan,
        ("ExitPlanMode", {}),
        ("Read", {"file_path": app}),
        ("Edit", {"file_path": app, "old_string": "hello", "new_string": "good morning"}),
        ("Bash", {"command": "cat src/app.py", "description": "Show it"}),
        ("Read", {"file_path": str(claude.folder / ".env")}),
        ("Bash", {"command": "touch as-asked"}),
    ]
    claude.start("Change the greeting", script, "--permission-mode", "plan")

    plan = waiting(server, "ExitPlanMode")
    assert plan["args"] == {"plan": PLAN, "paths": ["src/app.py"], "commands": ["cat src/app.py"]}
    decide(server, plan, args=plan["args"] | {"plan": f"{PLAN}\nThe greeting must be `good morning`.\n"})
    command = waiting(server, "Bash")
    assert command["args"] == {"command": "touch as-asked"}
    decide(server, command, args={"command": "touch as-edited; echo made it; exit 3"})
    claude.until_done()

    assert "The greeting must be `good morning`." in claude.results[1]
    assert (claude.folder / "src/app.py").read_text() == 'print("good morning")\n'
    assert "The policy denies `.env*`" in claude.results[5]
    assert SECRET not in claude.seen_by_model
    assert "It runs with: command = 'touch as-edited" in claude.seen_by_model
    assert [path.name for path in claude.folder.glob("as-*")] == ["as-edited"]
    assert not [each for each in claude.said if each["type"] == "control_request"]
    made = calls(server)
    assert [(call["tool"], call["basis"], call["state"]) for call in made] == [
        ("OwnFile", "policy", "succeeded"),
        ("ExitPlanMode", "person", "succeeded"),
        ("Read", "policy", "succeeded"),
        ("Edit", "grant", "succeeded"),
        ("Bash", "grant", "succeeded"),
        ("Read", "policy", "denied"),
        ("Bash", "person", "failed"),
    ]
    assert made[4]["output"]["stdout"] == 'print("good morning")'
    assert made[6]["error"] == "Exit code 3\nmade it"
    run = latest_run(server)
    assert (run["task"], run["status"], run["result"]) == ("Change the greeting", "succeeded", "All done.")
    assert "made it" in server.reviewer.request("GET", f"/runs/{run['id']}/export").text


def test_no_link_search_or_subagent_gets_at_a_denied_file(server, claude):
    subprocess.run(["git", "init", "-q"], cwd=claude.folder, check=True)
    (claude.folder / ".gitignore").write_text("vendor/\n")
    for name in ("vendor/a.pem", "src/my keys, {old}/é.pem"):
        (claude.folder / name).parent.mkdir()
        (claude.folder / name).write_text(f"PASSWORD={SECRET}\n")
    (claude.folder / "src/login.py").write_text("PASSWORD = input()\n")
    (claude.folder / "notes.txt").symlink_to(".env")
    search = {"pattern": "PASSWORD", "output_mode": "content"}
    script = [
        ("Agent", {"description": "Look", "prompt": "Read the settings", "run_in_background": False}),
        ("Read", {"file_path": str(claude.folder / ".env")}),  # this is the subagent's turn
        "I may not read it.",
        [
            ("Read", {"file_path": str(claude.folder / "notes.txt")}),
            ("Grep", search | {"path": ".env"}),
            *(("Grep", search | more) for more in ({}, {"glob": "**"}, {"path": "src"}, {"glob": "*.{py,pem}"})),
        ],
    ]
    claude.run("Find the password", script, "--tools", "Agent,Read,Grep")
    assert SECRET not in json.dumps(claude.model.requests)
    assert sum("src/login.py:1:PASSWORD = input()" in result for result in claude.results) == 4
    assert sorted(call["tool"] for call in calls(server) if call["state"] == "denied") == ["Grep", "Read", "Read"]
    assert len(calls(server)) == 8


def test_a_resumed_conversation_follows_its_last_run(server, claude):
    claude.run("First this", [])
    first = latest_run(server)
    claude.run("Then that", [("Read", {"file_path": str(claude.folder / "src/app.py")})], "--resume", claude.session)
    second = latest_run(server)
    assert (second["task"], second["follows"], len(calls(server))) == ("Then that", first["id"], 1)


def test_hooks_that_start_at_once_share_one_run(server, claude):
    settings = json.loads((claude.folder / ".claude/settings.local.json").read_text())
    [gate], before = settings["hooks"]["PreToolUse"][0]["hooks"], server.reviewer.call("GET", "/runs")["count"]

    def ask(key):
        call = {"tool_name": "Read", "tool_input": {"file_path": "src/app.py"}, "tool_use_id": key}
        event = json.dumps({"hook_event_name": "PreToolUse", "session_id": "s"} | call)
        subprocess.run(gate["command"], shell=True, input=event, text=True, env=claude.environ, cwd=claude.folder)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, "abcdefgh"))
    assert server.reviewer.call("GET", "/runs")["count"] == before + 1
    assert [call["state"] for call in calls(server)] == ["allowed"] * 8


def test_an_interrupted_call_no_longer_waits(server, claude):
    claude.start("Tidy up", [("Bash", {"command": "touch made"})])
    waiting(server, "Bash")
    claude.send({"type": "control_request", "request_id": "1", "request": {"subtype": "interrupt"}})
    claude.until_done()
    assert [(call["state"], call["basis"]) for call in calls(server)] == [("denied", "agent")]
    assert not (claude.folder / "made").exists()


def test_a_call_waits_through_a_restart_and_nothing_runs_without_the_server(server, claude):
    claude.start("Tidy up", [("Bash", {"command": "touch waited"})])
    call = waiting(server, "Bash")
    server.stop()
    server.start(workers=1)
    decide(server, call)
    claude.until_done()
    assert (claude.folder / "waited").exists()

    server.stop()
    script = [
        ("Bash", {"command": "touch made"}),
        ("Write", {"file_path": str(claude.folder / "made"), "content": "a"}),
        ("Read", {"file_path": str(claude.folder / "src/app.py")}),
    ]
    claude.run("Go on", script)
    assert ["No server answers" in result for result in claude.results] == [True] * 3
    assert not (claude.folder / "made").exists()
