"""The hook in this process, with its requests going straight to the views. `make claude-code` has the real program."""

import json
import os
import subprocess
import sys
from itertools import count

import pytest
from django.test import Client

from agentui.client.errors import AgentuiError, Unreachable
from agentui.client.wire import Reply, Wire
from agentui.hook import events
from agentui.hook.command import main
from agentui.hook.server import Server
from runs.actions.tokens import create_token
from runs.audit.ledger import SYSTEM
from runs.models import OutsideCall, Run
from tests.support.grants import ANY, grant, path
from tests.support.helpers import ROOT
from tests.support.ports import free_port

URL = "http://127.0.0.1:8000"


class Hook:
    def __init__(self, folder, token, reviewer):
        self.folder, self.server, self.reviewer = folder, Server(URL, None, token), reviewer
        self.sent, self.is_away, self.while_waiting, self._keys = [], False, lambda: None, count(1)

    async def exchange(self, request):
        if "?wait=" in request.url:
            self.while_waiting()
        if self.is_away:
            raise Unreachable("refused")
        self.sent.append(request.body or b"")
        reply = Client().generic(request.method, request.url, request.body or b"", headers=request.headers)
        return Reply(reply.status_code, reply.content)

    def send(self, name, wait=5, **fields):
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(self.folder)} | fields
        return events.handle(event, self.server, wait)

    def ask(self, tool, wait=5, **args):
        self.key = f"toolu_{next(self._keys)}"
        answer = self.send("PreToolUse", wait, tool_name=tool, tool_input=args, tool_use_id=self.key)
        return answer | answer["hookSpecificOutput"]

    def decision(self, tool, **args):
        return self.ask(tool, **args)["permissionDecision"]

    def will_be_allowed(self, then=lambda: None, **edits):
        def allow():
            body = {"decision": "allow", "args": self.call.args | edits}
            self.reviewer.call("POST", f"/runs/{self.call.run_id}/calls/{self.key}/decision", body)
            then()

        self.while_waiting = allow

    @property
    def call(self):
        return OutsideCall.objects.get(key=self.key)


@pytest.fixture
def hook(home, requester, operator, tmp_path, monkeypatch):
    home.policy.write_text('[tools]\nallow = ["claude-code"]\n[paths]\nwrite = ["**"]')
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("CLAUDE_PROJECT_DIR", "AGENTUI_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    (folder := tmp_path / "shop").mkdir()
    (folder / "a.txt").write_text("old\n")
    (folder / ".env").write_text("hunter2")
    hook = Hook(folder, create_token(SYSTEM, requester.user, for_agent=True), operator)
    monkeypatch.setattr(Wire, "exchange", hook.exchange)
    monkeypatch.setattr(events, "_RESTART_SECONDS", 0)
    return hook


def runs():
    return [(run.task.value, run.status, run.follows_id) for run in Run.objects.order_by("pk")]


def test_a_conversation_is_one_run_from_its_first_prompt_to_its_end(hook):
    told = hook.send("UserPromptSubmit", prompt="Fix it")
    hook.send("UserPromptSubmit", prompt="And this")
    assert hook.decision("Read", file_path="a.txt") == "allow"
    assert told["systemMessage"].endswith(f"{URL}/runs/{hook.call.run_id}")
    edited = dict.fromkeys(("originalFile", "old_source", "bashEditDiff"), "a")
    hook.send("PostToolUse", tool_use_id=hook.key, tool_response={"text": "a line\n" * 10**6} | edited)
    assert list(hook.call.output.value) == ["text"]
    assert "[the hook left out 6,977," in hook.call.output.value["text"]
    hook.send("Stop", last_assistant_message="Fixed")
    hook.send("SessionEnd")
    assert runs() == [("Fix it", "succeeded", None)]
    assert Run.objects.get().reported_result.value == "Fixed"


def test_after_its_run_has_ended_it_goes_on_in_a_follow_up(hook, requester):
    hook.send("UserPromptSubmit", prompt="Fix it")
    first = Run.objects.get().pk
    requester.call("POST", f"/runs/{first}/finish", {})
    assert hook.decision("Read", file_path="a.txt") == "allow"
    assert runs() == [("Fix it", "succeeded", None), ("Fix it", "running", first)]


def test_a_run_that_a_person_ended_stops_the_agent_until_the_next_prompt(hook, operator):
    hook.send("UserPromptSubmit", prompt="Fix it")
    hook.while_waiting = lambda: operator.call("POST", f"/runs/{hook.call.run_id}/cancel", {})
    assert hook.ask("Bash", command="ls")["continue"] is False
    assert hook.decision("Read", file_path="a.txt") == "deny"
    hook.send("UserPromptSubmit", prompt="Only read")
    assert hook.decision("Read", file_path="a.txt") == "allow"
    assert [run[:2] for run in runs()] == [("Fix it", "cancelled"), ("Only read", "running")]


def test_a_call_that_nobody_decides_on_is_denied_and_waits_no_more(hook):
    hook.send("UserPromptSubmit", prompt="Fix it")
    answer = hook.ask("Bash", wait=0, command="ls")
    assert (answer["permissionDecision"], hook.call.state, hook.call.basis) == ("deny", "denied", "agent")
    assert "Withdrawn" in hook.reviewer.pages.get(f"/runs/{hook.call.run_id}").text


@pytest.mark.parametrize(("is_allowed", "state"), [(False, "denied"), (True, "failed")])
def test_what_the_server_missed_is_sent_when_it_is_back(hook, is_allowed, state):
    def go_away():
        hook.is_away = True

    hook.ask("Read", file_path="a.txt")
    go_away()
    hook.send("PostToolUseFailure", tool_use_id=hook.key, error="Exit code 3")
    hook.is_away, hook.while_waiting = False, go_away
    if is_allowed:
        hook.will_be_allowed(then=go_away)
    with pytest.raises(Unreachable):
        hook.ask("Bash", wait=0, command="ls")
    hook.is_away = False
    hook.ask("Read", file_path="a.txt")
    calls = OutsideCall.objects.order_by("number")
    assert [call.state for call in calls] == ["failed", state, "allowed"]
    assert calls[0].error.value == "Exit code 3"


def test_a_result_is_kept_while_the_servers_disk_is_full(hook, monkeypatch):
    async def no_room(wire, request):
        return Reply(507, b'{"code": "disk_full", "message": "No room."}')

    hook.ask("Read", file_path="a.txt")
    with monkeypatch.context() as patch:
        patch.setattr(Wire, "exchange", no_room)
        hook.send("PostToolUse", tool_use_id=hook.key, tool_response="old")
    hook.send("Stop")
    assert hook.call.output.value == "old"


def test_neither_a_links_name_nor_its_target_gets_round_a_denial(hook, tmp_path):
    for name, target in {"notes": ".env", "a.pem": "a.txt", "up": tmp_path, "fine": "a.txt"}.items():
        (hook.folder / name).symlink_to(target)
    (tmp_path / "other-name").symlink_to(hook.folder)
    paths = ("notes", "a.pem", "up/data/policy.toml", " .env ", "fine", f"{tmp_path}/other-name/a.txt")
    assert [hook.decision("Read", file_path=path) for path in paths] == ["deny"] * 4 + ["allow"] * 2
    with pytest.raises(AgentuiError, match="two ways"):
        hook.ask("Read", file_path="up/../a.txt")


@pytest.mark.parametrize("edits", [{}, {"file_path": "b.txt"}])
def test_a_link_that_the_server_has_not_judged_stops_the_call(hook, edits):
    name = edits.get("file_path", "new.txt")
    hook.will_be_allowed(then=lambda: (hook.folder / name).symlink_to(".env"), **edits)
    with pytest.raises(AgentuiError, match="leads to another file"):
        hook.ask("Write", file_path="new.txt", content="a")
    assert hook.call.state == "failed"


@pytest.mark.parametrize(("link", "target"), [(".claude", "team"), (".claude/settings.json", "team/settings.json")])
def test_no_grant_covers_the_file_that_the_settings_are_a_link_to(hook, operator, link, target):
    (hook.folder / link).parent.mkdir(exist_ok=True)
    (hook.folder / link).symlink_to(hook.folder / target)
    hook.send("UserPromptSubmit", prompt="Fix it")
    grant(operator, "Write", {"file_path": path("**"), "content": ANY}, run=Run.objects.get().pk)
    answers = [hook.ask("Write", wait=0, file_path=name, content="{}") for name in ("team/settings.json", "a.txt")]
    assert [each["permissionDecision"] for each in answers] == ["deny", "allow"]


def test_a_write_comes_with_the_old_text_unless_that_is_denied(hook):
    hook.will_be_allowed(content="edited")
    answer = hook.ask("Write", file_path="a.txt", content="new")
    assert (answer["updatedInput"]["content"], hook.call.old_text) == ("edited", "old\n")
    assert hook.decision("Write", file_path=".env", content="new") == "deny"
    assert not [body for body in hook.sent if b"hunter2" in body]


def test_a_path_that_a_person_types_starts_at_the_runs_folder(hook):
    hook.send("UserPromptSubmit", prompt="Fix it")
    hook.will_be_allowed(file_path="b.txt")
    folder, hook.folder = hook.folder, hook.folder / "src"
    assert hook.ask("Write", file_path="a.txt", content="a")["updatedInput"]["file_path"] == str(folder / "b.txt")


def test_a_search_leaves_out_what_may_not_be_read(hook):
    (hook.folder / "my keys").mkdir()
    (hook.folder / "my keys/a.pem").touch()
    globs = hook.ask("Grep", pattern="a", glob="*")["updatedInput"]["glob"].split()
    assert (globs[0], globs[-2:]) == ("*", ["!**/.env", "!**/my*keys/a.pem"])


def test_the_plan_file_is_written_freely_and_gets_the_edit(hook, tmp_path):
    file = tmp_path / "CLAUDE_CONFIG_DIR/plans/a.md"
    assert hook.decision("Write", file_path=str(file), content="Edit `a.txt`") == "allow"
    assert hook.decision("Write", file_path=str(file.parents[1] / "settings.json"), content="{}") == "deny"
    file.parent.mkdir(parents=True)
    file.write_text("Edit `a.txt`")
    hook.will_be_allowed(plan="Edit it with care")
    hook.ask("ExitPlanMode", plan="Edit `a.txt`", planFilePath=str(file))
    assert file.read_text() == "Edit it with care"
    assert (hook.decision("Edit", file_path="a.txt", old_string="a", new_string="b"), hook.call.basis) == (
        "allow",
        "grant",
    )

    hook.will_be_allowed(plan="A third way")
    said = hook.ask("ExitPlanMode", plan="Not what the file says", planFilePath=str(file))["additionalContext"]
    assert ("A third way" in said, file.read_text()) == (True, "Edit it with care")


def test_installing_checks_the_token_and_keeps_it_out_of_the_folder(hook, operator, monkeypatch, capsys):
    def install(token, *flags):
        monkeypatch.setenv("AGENTUI_TOKEN", token)
        return main(["--install", "--url", URL, "--folder", str(hook.folder), *flags]), capsys.readouterr().err

    assert "only an agent token" in install(operator.token)[1]
    assert "does not know" in install("aui_agent_revoked")[1]
    assert "nowhere" in install(hook.server.token, "--project", "nowhere")[1]
    assert not (hook.folder / ".claude").exists()
    own, shared = (hook.folder / ".claude" / name for name in ("settings.local.json", "settings.json"))
    assert install(hook.server.token) == (0, "")
    first = own.read_text()
    assert (install("")[0], own.read_text()) == (0, first)
    assert hook.server.token not in first
    assert (Server.with_saved_token(URL, None), hook.server.token_file.stat().st_mode & 0o777) == (hook.server, 0o600)
    install("", "--shared", "--wait", "60")
    [gate] = json.loads(shared.read_text())["hooks"]["PreToolUse"][0]["hooks"]
    assert (gate["command"], gate["timeout"]) == (f"agentui hook --url {URL} --wait 60 || exit 2", 90)
    assert "another server or project" in install(hook.server.token, "--project", "default")[1]
    assert install("") == (0, "")
    assert main(["--uninstall", "--folder", str(hook.folder)]) == 0
    assert [own.read_text(), shared.read_text()] == ["{}\n"] * 2


READ = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Read", "tool_input": {}, "tool_use_id": "a"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "token", "reason"),
    [
        ("{", "aui_agent_a", "not an event"),
        (json.dumps(READ), "aui_a", "only an agent token"),
        (json.dumps(READ | {"tool_input": None}), "aui_agent_a", "The hook failed"),
        (json.dumps(READ), "aui_agent_a", "No server answers"),
    ],
)
def test_any_error_is_a_denial_and_nothing_heavy_is_loaded(tmp_path, given, token, reason):
    flags = ["--url", f"http://127.0.0.1:{free_port()}", "--wait", "1"]
    command = [sys.executable, "-X", "importtime", ROOT / "manage.py", "hook", *flags]
    environ = {"HOME": str(tmp_path), "AGENTUI_TOKEN": token, "PATH": os.defpath}
    done = subprocess.run(command, input=given, env=environ, capture_output=True, text=True, check=True)
    answer = json.loads(done.stdout)["hookSpecificOutput"]
    assert (answer["permissionDecision"], reason in answer["permissionDecisionReason"]) == ("deny", True)
    assert [name for name in ("django", "pydantic", "runs.", "asyncio") if f" {name}" in done.stderr] == []
