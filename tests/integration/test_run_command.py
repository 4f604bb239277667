"""Commands in whole runs: previewed, confirmed, masked, and shown as working or not."""

from dataclasses import replace

import pytest

from agentui.cli import doctor
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import statuses, work
from tests.support.previews import apply_preview, previewed, state_of, tree
from tests.support.projects import default_scope
from tests.support.sandbox import require_sandbox

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _sandbox():
    require_sandbox()


def test_previewed_command_gets_earlier_changes_and_outputs_and_is_applied_as_shown(operator, home):
    before = tree(home.workspace)
    steps = plan(
        step(1, "write_file", path="reports/a.md", content="it's $(text)\n"),
        step(2, "read_file", 1, path="reports/a.md"),
        step(3, "run_command", 2, command="printf %s ${steps.2} | tr a-z A-Z > reports/b.md; cat reports/*"),
    )
    run = previewed(operator, steps)
    assert state_of(operator, run).preview.status == "ready"
    assert tree(home.workspace) == before
    apply_preview(operator, run)
    assert operator.run(run)["steps"][2]["output"] == {"exit_code": 0, "output": "it's $(text)\nIT'S $(TEXT)\n"}
    assert (home.workspace / "reports/b.md").read_text() == "IT'S $(TEXT)\n"


def test_policy_judges_each_file_that_a_command_changed(operator):
    command = "mkdir reports; touch reports/fine.md reports/id_rsa unlisted.txt; ln -s ../../keys reports/out"
    command += "; install -m 4755 /dev/null reports/setuid"
    report = state_of(operator, previewed(operator, plan(step(1, "run_command", command=command)))).report
    assert sorted((each.field, each.code, each.effect) for each in report.findings) == [
        ("changes.reports/id_rsa", "path_denied", "deny"),
        ("changes.reports/out", "path_traversal", "deny"),
        ("changes.reports/setuid", "path_denied", "deny"),
        ("changes.unlisted.txt", "path_denied", "override"),
    ]


def test_without_a_preview_only_a_command_that_changed_files_waits(operator, home):
    writing = step(2, "run_command", 1, command="mkdir reports; date > reports/a.md")
    run = operator.execute(plan(step(1, "run_command", command="ls"), writing))
    assert statuses(run) == ["waiting", "succeeded", "waiting"]
    assert not (home.workspace / "reports").exists()
    operator.decide(run["id"], 2, "confirm", attempt=run["steps"][1]["attempt"])
    work()
    assert operator.run(run["id"])["status"] == "succeeded"
    assert (home.workspace / "reports/a.md").exists()


def test_failed_command_keeps_its_output_with_secrets_masked(operator, home, settings):
    home.policy.write_text(f"max_replans = 0\n{ALL_TOOLS}")
    secret = "a-webhook-secret-0123456789"
    settings.AGENTUI = replace(home, webhook_secret=secret)
    (home.workspace / "notes.txt").write_text(f"key {secret}\n")
    [failed] = operator.execute(plan(step(1, "run_command", command="cat notes.txt; exit 2")))["steps"]
    assert (failed["status"], failed["output"]) == ("failed", {"exit_code": 2, "output": "key [secret]\n"})
    assert failed["error"] == "The command ended with exit code 2.\nIt printed:\nkey [secret]"


def test_doctor_and_the_tools_page_say_whether_the_sandbox_works(operator, home, client, monkeypatch):
    def said():
        [check] = doctor._sandbox(home, default_scope())
        assert check.fault is None
        return check.detail, client.get("/tools").text

    client.force_login(operator.user)
    detail, page = said()
    assert (detail, "the sandbox for commands works here" in page) == ("works", True)
    monkeypatch.setenv("PATH", str(home.data))
    detail, page = said()
    assert "apt install bubblewrap" in detail
    assert "apt install bubblewrap" in page
    assert "Cannot run here" in page
