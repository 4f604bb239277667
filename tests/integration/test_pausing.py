"""Pause, edit, resume and cancel."""

import threading

import pytest

from runs.actions import steps
from runs.actions.leases import claim, release
from runs.engine.plans.status import StepStatus
from runs.models import ResolvedCall
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import ids, refusal, statuses, work, working
from tests.support.messages import say

pytestmark = pytest.mark.usefixtures("sound_record")
threaded = pytest.mark.django_db(transaction=True)


@pytest.fixture
def two(probe):
    return plan(probe.step(1, "count", held=True), probe.step(2, "count", 1))


@pytest.fixture
def paused(operator, probe, two):
    """A run that was paused while its first step was under way."""
    run = operator.start(two)
    with working(probe.gate):
        wait_for(lambda: probe.calls)
        assert operator.call("POST", f"/runs/{run}/pause")["status"] == "running"
        assert refusal(operator.edit(run, plan(two["steps"][0]))) == (409, "wrong_state")
    assert statuses(operator.run(run)) == ["waiting", "succeeded", "pending"]
    return run


@threaded
def test_an_unchanged_version_resumes_on_its_approval(operator, probe, two, paused):
    assert operator.edit(paused, two).json()["version"] == 1
    assert (operator.act(paused, "resume")["status"], probe.calls) == ("succeeded", ["1", "2"])
    assert len(operator.events(paused, "plan.approved")) == 1


@threaded
def test_promise_1_an_edit_while_paused_needs_its_own_approval(operator, probe, two, paused):
    assert refusal(operator.edit(paused, plan(probe.step(1, "count", note="other")))) == (409, "locked_step")
    assert operator.edit(paused, plan(two["steps"][0], probe.step(2, "count", 1, note="new"))).json()["version"] == 2
    assert refusal(operator.post(paused, "resume")) == (409, "wrong_state")
    work()
    assert probe.calls == ["1"]
    assert (operator.approve(paused)["status"], probe.calls) == ("succeeded", ["1", "new"])


def test_a_step_that_was_edited_out_can_come_back(operator, probe):
    first, second = probe.step(1, "count"), probe.step(2, "count", 1)
    run = operator.start(plan(first, second))
    for edited in (plan(first), plan(first, second)):
        operator.call("POST", f"/runs/{run}/pause")
        operator.call("POST", f"/runs/{run}/approve", {"version": operator.edit(run, edited).json()["version"]})
    work()
    assert (statuses(operator.run(run)), probe.calls) == (["succeeded"] * 3, ["1", "2"])


def test_the_id_of_an_interrupted_step_never_means_another(operator, probe):
    run = operator.start(plan(probe.step(1, "hold")))
    with claim(run, to_plan=False).change() as c:
        steps.start(c, row := c.run.steps.get(), steps.Intent(1, "hold", ResolvedCall(args={}), False, on_draft=False))
        steps.finish(c, row, steps.Outcome(StepStatus.PENDING))
        release(c)
    operator.act(run, "pause")
    assert refusal(operator.edit(run, plan(probe.step(1, "count")))) == (409, "locked_step")
    operator.edit(run, plan(probe.step(2, "count")))
    assert (ids(operator.approve(run)), probe.calls) == ([2], ["2"])
    assert operator.kinds(run)[-1] == "run.succeeded"


def test_a_confirmation_does_not_resume_a_paused_run(operator, probe, policy):
    policy(tools='confirm = ["count"]')
    run = operator.execute(plan(probe.step(1, "count")))["id"]
    operator.act(run, "pause")
    assert (statuses(operator.decide(run, 1, "confirm")), probe.calls) == (["waiting", "pending"], [])
    assert operator.act(run, "resume")["status"] == "succeeded"


def test_the_plan_cannot_change_while_a_step_is_unknown(operator, probe):
    run = operator.execute(plan(probe.step(1, "odd", does="error")))["id"]
    operator.act(run, "pause")
    assert refusal(operator.edit(run, plan(probe.step(2, "hold")))) == (409, "wrong_state")


@threaded
def test_a_pause_comes_before_a_replan(operator, probe):
    run = operator.start(plan(probe.unmet(1, "hold", held=True)))
    with working(probe.gate):
        wait_for(lambda: probe.calls)
        operator.call("POST", f"/runs/{run}/pause")
    assert statuses(operator.run(run)) == ["waiting", "failed"]
    assert operator.act(run, "resume")["replans"] == 1


@pytest.mark.parametrize("action", ["pause", "resume"])
def test_only_those_who_decide_pause_and_resume(operator, requester, auditor, probe, action):
    run = requester.submit(plan(probe.step(1, "count")))
    operator.post(run, "approve", version=1)
    assert [refusal(member.post(run, action)) for member in (requester, auditor)] == [(403, "forbidden")] * 2


def test_pause_and_resume_refuse_the_wrong_state(operator, probe):
    run = operator.submit(plan(probe.step(1, "count")))
    actions = ("pause", "resume", "approve", "resume", "pause", "pause", "cancel", "resume", "pause")
    answers = [operator.post(run, each, **({"version": 1} if each == "approve" else {})) for each in actions]
    assert [answer.status_code for answer in answers] == [409, 409, 200, 409, 200, 409, 200, 409, 409]
    work()
    assert probe.calls == []


@threaded
def test_cancel_stops_reads_and_model_calls(operator, probe, claude):
    gate = threading.Event()
    claude.will(say("Half", gate))
    run = operator.start(plan(probe.step(1, "hold", held=True), step(2, "synthesize")))
    with working(gate, probe.gate) as worker:
        wait_for(lambda: probe.calls and claude.requests)
        operator.call("POST", f"/runs/{run}/cancel")
        wait_for(worker.done)
    assert (statuses(operator.run(run)), operator.run(run)["usage"]["calls"]) == (["cancelled"] * 3, 1)


@threaded
def test_cancel_stops_the_judging_of_a_side_effect_and_keeps_its_output(operator, probe, claude):
    gate = threading.Event()
    claude.will(say(gate))
    run = operator.start(plan(probe.step(1, "count") | {"expect": {"judge": "It counted"}}))
    with working(gate) as worker:
        wait_for(lambda: claude.requests)
        operator.call("POST", f"/runs/{run}/cancel")
        wait_for(worker.done)
    [counted] = operator.run(run)["steps"]
    assert (counted["output"], "stays changed" in counted["error"]) == ("1", True)
