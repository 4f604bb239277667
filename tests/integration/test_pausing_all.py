"""The one switch that pauses all runs."""

import pytest
from django.core.management import call_command
from django.db import transaction

from runs.actions.after_backup import Replaced, pause_again
from runs.actions.pausing import pause_all, resume_all
from runs.audit.ledger import SYSTEM
from runs.models import Job
from runs.state.pause import are_all_paused
from runs.worker.executor import Executor
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import statuses, work, working
from tests.support.outside import Agent, let_the_reaper_look, write_policy
from tests.support.pages import said
from tests.support.previews import approve_preview, previewed

pytestmark = pytest.mark.usefixtures("sound_record")
WRITE = plan(step(1, "write_file", path="reports/a.md", content="x"))


def go_on():
    resume_all(SYSTEM)
    let_the_reaper_look()
    work()


def test_nothing_is_planned_previewed_run_or_applied_until_the_pause_ends(home, operator, probe):
    applied = previewed(operator, WRITE)
    pause_all(SYSTEM)
    approve_preview(operator, applied)
    planned = operator.submit(task="Summarise README.md")
    shown = previewed(operator, plan(step(1, "read_file", path="README.md")))
    counted = operator.execute(plan(probe.step(1, "count")))["id"]
    let_the_reaper_look()
    assert not Job.objects.exists()
    assert (operator.run(planned)["status"], operator.run(shown)["preview"]["status"]) == ("planning", "running")
    assert (probe.calls, (home.workspace / "reports/a.md").exists()) == ([], False)
    go_on()
    assert (operator.run(planned)["status"], operator.run(shown)["preview"]["status"]) == ("review", "ready")
    assert [operator.run(run)["status"] for run in (applied, counted)] == ["succeeded", "succeeded"]


def test_no_step_starts_once_the_pause_is_committed(operator, probe, monkeypatch):
    moves = Executor._moves

    def pausing_meanwhile(self, ended):
        found = moves(self, ended)
        if ended:
            pause_all(SYSTEM)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Executor, "_moves", pausing_meanwhile)
        run = operator.execute(plan(probe.step(1, "count"), probe.step(2, "count", 1)))
    assert statuses(run) == ["running", "succeeded", "pending"]
    go_on()
    assert (operator.run(run["id"])["status"], probe.calls) == ("succeeded", ["1", "2"])


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_a_side_effect_under_way_finishes_and_a_read_is_stopped(operator, probe):
    run = operator.start(plan(probe.step(1, "count", held=True), probe.step(2, "hold", held=True)))
    with working(probe.gate):
        wait_for(lambda: statuses(operator.run(run)) == ["running"] * 3)
        pause_all(SYSTEM)
        wait_for(lambda: statuses(operator.run(run))[2] == "pending")
    assert statuses(operator.run(run)) == ["running", "succeeded", "pending"]
    go_on()
    assert (operator.run(run)["status"], probe.calls.count("1")) == ("succeeded", 1)


def test_a_run_that_a_person_paused_stays_paused(operator, probe):
    run = operator.start(plan(probe.step(1, "count")))
    operator.act(run, "pause")
    pause_all(SYSTEM)
    go_on()
    assert (operator.run(run)["paused"], probe.calls) == (True, [])


def test_every_outside_call_is_denied_with_the_reason(home, operator):
    write_policy(home.policy)
    agent = Agent(operator)
    agent.begin(plan(step(1, "announce", text="Hello")), operator)
    assert agent.decision("status", "allowed", service="web") == "allow"
    assert agent.decision("scale", "waiting", service="web", replicas=9) == "pending"
    pause_all(SYSTEM, "Incident 7")
    let_the_reaper_look()
    assert [call["state"] for call in agent.calls] == ["allowed", "denied"]
    answers = [agent.answer("allowed"), agent.answer("waiting"), agent.ask("status", service="db")]
    for answer in (*answers, agent.ask("announce", text="Hello")):
        assert (answer["decision"], "Incident 7" in answer["message"]) == ("deny", True)
    agent.report("allowed")
    go_on()
    assert agent.decision("announce", text="Hello") == "allow"


def test_the_page_and_the_command_switch_it_and_every_page_says_so(admin, requester, capsys):
    assert admin.pages.post("/pause", {"reason": "Rotating <keys>"}).url == "/runs"
    for path in ("/", "/runs", "/policy", "/account"):
        assert "All runs are paused. Rotating <keys> Paused by admin" in said(requester.pages.get(path))
    assert ("Resume…" in said(admin.pages.get("/")), "Resume…" in said(requester.pages.get("/"))) == (True, False)
    call_command("pause")
    call_command("resume")
    assert capsys.readouterr().out.splitlines() == [
        "All runs were paused already. To let them go on: agentui resume",
        "Runs go on.",
    ]
    assert "paused" not in said(requester.pages.get("/account"))
    record = said(admin.pages.get("/audit"))
    assert (record.count("admin paused all runs"), record.count("system resumed all runs")) == (1, 1)


def test_a_restore_does_not_end_a_pause(admin):
    with transaction.atomic():
        pause_all(admin.person)
        replaced = Replaced.read()
        transaction.set_rollback(True)
    assert pause_again(replaced) == ["All runs are paused. To let them go on: agentui resume"]
    assert are_all_paused()
