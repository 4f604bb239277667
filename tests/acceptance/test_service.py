"""agentui as a service to other programs: a user's script, `submit`, mail and the webhook, with one real server."""

import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from agentui.cli.submit import main
from agentui.config import ConfigError
from tests.support.helpers import ROOT, plan, step, wait_for
from tests.support.inboxes import HIDDEN, SECRET, Hooks, Mailbox
from tests.support.server import Server

PAGE = (ROOT / "docs/approval-service.md").read_text()
READ = plan(step(1, "read_file", path="README.md"))


def block(language):
    [text] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return text


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with closing(Hooks()) as hooks, closing(Mailbox()) as mailbox:
        targets = {"AGENTUI_NOTIFY": mailbox.url, "AGENTUI_WEBHOOK_URL": hooks.url, "AGENTUI_WEBHOOK_SECRET": SECRET}
        server = Server(tmp_path_factory.mktemp("service"), DATABASE_URL=None, **targets)  # its file is read
        try:
            server.start(workers=1)
            server.policy.write_text(block("toml").replace('allow = ["', 'allow = ["read_file", "'))
            (server.data / "tools.json").write_text(block("json"))
            server.command("user", "agent", "--role", "requester")
            server.hooks, server.mailbox, server.admin = hooks, mailbox, server.api()
            server.caller = {"AGENTUI_URL": server.url, "AGENTUI_TOKEN": server.api("agent").token}
            yield server
        finally:
            server.stop()


@contextmanager
def running(service, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], env=service.environ | service.caller, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def submit(service, monkeypatch, tmp_path, capsys):
    """The command, in this process. Returns its exit status and what it printed."""
    for name, value in service.caller.items():
        monkeypatch.setenv(name, value)

    def submit(*arguments, plan=READ):
        (tmp_path / "plan").write_text(plan if isinstance(plan, str) else json.dumps(plan))
        return main(["--plan", str(tmp_path / "plan"), *arguments]), *capsys.readouterr()

    return submit


def told(service, run):
    return [body for body in service.hooks.verified if body["data"]["id"] == run]


def test_the_manuals_script_gets_its_plan_approved_with_an_edit_and_runs_the_edited_plan(service):
    assert len(block("python").splitlines()) <= 20
    with running(service, "-c", block("python")) as script:
        asked = wait_for(lambda: [b["data"] for b in service.hooks.verified if "the sale" in b["data"]["task"]])[0]
        run = service.admin.run(asked["id"])
        assert service.admin.request("POST", f"/runs/{run['id']}/approve", {"version": 1}).json()["code"] == "blocked"
        wait_for(lambda: f"Run {run['id']} needs review" in service.mailbox.subjects)
        run["plan"]["steps"][0]["args"]["replicas"] = 6
        edited = service.admin.call("PUT", f"/runs/{run['id']}/plan", {"version": 1, "plan": run["plan"]})
        service.admin.approve(run["id"], 2)
        where = f"The plan waits for review: {service.url}/runs/{run['id']}\n"
        assert (*script.communicate(timeout=60), script.returncode) == (block("text"), where, 0)
    [approved] = wait_for(lambda: told(service, run["id"])[1:])
    assert (approved["type"], approved["data"]["plan_hash"]) == ("run.approved", edited["plan_hash"])
    assert "step.started" not in service.admin.kinds(run["id"])
    assert f"{service.url}/runs/{run['id']}" in service.mailbox.mails[0].get_content()
    stored = b"".join(file.read_bytes() for file in service.data.glob("agentui.sqlite3*"))
    assert (b"Prepare for the sale" in stored, HIDDEN.encode() in stored, SECRET.encode() in stored) == (1, 0, 0)


def test_submit_prints_the_number_and_exits_with_the_outcome(submit, service):
    status, number, progress = submit("Read it", "--key", "a")
    assert (status, progress) == (0, f"Run {int(number)}: {service.url}/runs/{number}Version 1 waits for review.\n")
    service.admin.call("POST", f"/runs/{int(number)}/reject", {"version": 1})
    status, again, progress = submit("Read it", "--key", "a", "--wait")
    assert (status, again, progress.splitlines()[-1]) == (1, number, "Rejected.")


def test_submit_says_what_a_plan_leaves_out_and_what_its_run_has_not_done(submit, service):
    arguments, partial = ("Read and chart it", "--key", "partly"), READ | {"left_out": ["No chart."]}
    _, number, progress = submit(*arguments, plan=partial)
    assert progress.endswith("waits for review.\n  Left out: No chart.\n")
    service.admin.approve(int(number), 1)
    status, _, progress = submit(*arguments, "--wait", plan=partial)
    assert (status, "Partly done. This is missing:\n  No chart.\n" in progress) == (0, True)


def test_submit_gives_a_script_the_approved_plan(submit, service):
    arguments = ("Elsewhere", "--no-execute", "--json", "--key", "b")
    service.admin.approve(json.loads(submit(*arguments)[1])["id"], 1)
    status, out, _ = submit(*arguments, "--wait")
    assert (status, json.loads(out)["status"], json.loads(out)["plan"]) == (0, "approved", READ)


def test_submit_follows_a_preview_and_names_the_files_that_it_changes(submit, service, monkeypatch):
    policy = service.policy.read_text()
    service.policy.write_text(policy.replace('allow = ["', 'allow = ["write_file", "'))
    arguments, write = ("Write it", "--preview"), plan(step(1, "write_file", path="reports/new.md", content="New"))
    _, number, progress = submit(*arguments, plan=write)
    assert "preview" not in progress  # a requester cannot start one
    service.admin.call("POST", f"/runs/{int(number)}/cancel", {})
    monkeypatch.setenv("AGENTUI_TOKEN", service.admin.token)
    _, number, progress = submit(*arguments, "--key", "c", plan=write)
    assert progress.endswith("The preview of version 1 is running.\n")
    preview = service.admin.until(int(number), "review")["preview"]
    _, _, progress = submit(*arguments, "--key", "c", plan=write)
    assert "is ready.\n  Step 1 succeeded: Step 1\nIt would change 1 file:\n  added reports/new.md\n" in progress
    service.admin.call("POST", f"/runs/{int(number)}/approve", {"version": 1, "preview": preview["hash"]})
    status, _, progress = submit(*arguments, "--key", "c", "--wait", plan=write)
    assert (status, "Succeeded.\nIt changed 1 file:\n  added reports/new.md\n" in progress) == (0, True)


def test_submit_shows_findings_and_lets_no_text_steer_the_terminal(submit):
    _, _, progress = submit("Odd", plan=plan(step(1, "\x1b[2J\u202ered")))
    assert ("Step 1 (deny)" in progress, "[2J" in progress, progress.replace("\n", "").isprintable()) == (1, 1, 1)


FAULTS = {
    "no token": ({"AGENTUI_TOKEN": ""}, ["t"], READ, "Set AGENTUI_TOKEN"),
    "odd token": ({"AGENTUI_TOKEN": "“aui”"}, ["t"], READ, "Set AGENTUI_TOKEN"),
    "wrong token": ({"AGENTUI_TOKEN": "aui_no"}, ["t"], READ, "does not know AGENTUI_TOKEN"),
    "no scheme": ({"AGENTUI_URL": "localhost"}, ["t"], READ, "AGENTUI_URL must"),
    "empty task": ({}, [" "], READ, "The task is empty"),
    "cut-off plan": ({}, ["t"], '{"steps": [{"id": 1', "plan: "),
    "no such file": ({}, ["t", "--plan", "nowhere.json"], READ, "nowhere.json cannot be read"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_submit_says_what_is_wrong(submit, monkeypatch, case):
    environ, arguments, plan, words = FAULTS[case]
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=words):
        submit(*arguments, plan=plan)


def test_submit_knows_another_kind_of_server(submit, monkeypatch):
    with closing(Hooks()) as other:
        monkeypatch.setenv("AGENTUI_URL", other.url.removesuffix(f"/{HIDDEN}"))
        with pytest.raises(ConfigError, match="does not answer as agentui does"):
            submit("t")


def test_waiting_and_notices_outlast_a_restart(submit, service, tmp_path):
    (file := tmp_path / "read.json").write_text(json.dumps(READ))
    service.hooks.statuses = [503]
    with running(service, "-m", "agentui", "submit", "Read it", "--plan", file, "--wait") as waiting:
        run = int(waiting.stdout.readline())
        wait_for(lambda: "answered with status 503" in service.log)
        service.stop()
        wait_for(lambda: "Lost the server" in waiting.stderr.readline())
        with pytest.raises(ConfigError, match="No server answers"):
            submit("t")
        service.start(workers=1)
        service.admin.approve(run, 1)
        assert waiting.wait(60) == 0
        progress = waiting.stderr.read()
    assert re.search(r"The server is back.*Step 1 succeeded.*Succeeded\.\n\n# ", progress, re.DOTALL)
    wait_for(lambda: service.hooks.ids.count(service.hooks.refused[0]) == 2, "the webhook to be sent again")
