"""Steps that wait for a person: confirmations and unknown outcomes."""

import pytest

from runs.models import Attempt
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import refusal, statuses, work, working
from tests.support.tools import FAULTS, Count

pytestmark = pytest.mark.usefixtures("sound_record")
COPY = plan(step(1, "read_file", path="README.md"), step(2, "write_file", path="reports/a.md", content="${steps.1}"))


def test_promise_2_late_arguments_are_shown_before_they_are_written(operator, home):
    text = (home.workspace / "README.md").read_text()
    run = operator.execute(COPY)
    assert statuses(run) == ["waiting", "succeeded", "waiting"]
    assert run["steps"][1]["resolved_args"]["content"] == text
    assert not (home.workspace / "reports/a.md").exists()
    assert operator.decide(run["id"], 2, "confirm")["status"] == "succeeded"
    assert (home.workspace / "reports/a.md").read_text() == text
    assert Attempt.objects.get(step__number=2).confirmed_by == operator.user


def test_a_confirmation_is_asked_again_when_the_target_has_changed(operator, home):
    run, target = operator.execute(COPY)["id"], home.workspace / "reports/a.md"
    target.parent.mkdir(exist_ok=True)
    target.write_text("someone's work")
    again = operator.decide(run, 2, "confirm")["steps"][1]
    assert (again["status"], again["attempt"], target.read_text()) == ("waiting", 2, "someone's work")
    assert refusal(operator.post(run, "steps/2/decision", attempt=1, decision="confirm")) == (409, "stale_attempt")
    assert operator.decide(run, 2, "confirm", attempt=2)["status"] == "succeeded"


def test_each_waiting_step_is_decided_on_its_own(operator, probe, policy):
    policy(tools='confirm = ["count"]')
    run = operator.execute(plan(*(probe.step(n, "count") for n in (1, 2, 3))))["id"]
    operator.decide(run, 3, "confirm")
    assert statuses(operator.decide(run, 1, "skip")) == ["waiting", "skipped", "waiting", "succeeded"]
    assert (probe.calls, len(operator.events(run, "step.waiting"))) == (["3"], 3)


@pytest.mark.django_db(transaction=True)
def test_a_confirmation_reaches_the_worker_that_holds_the_run(operator, probe, policy):
    policy(tools='confirm = ["count"]')
    run = operator.start(plan(probe.step(1, "hold", held=True), probe.step(2, "count")))
    with working(probe.gate):
        wait_for(lambda: probe.calls)
        operator.post(run, "steps/2/decision", attempt=1, decision="confirm")
        wait_for(lambda: statuses(operator.run(run)) == ["running", "running", "succeeded"])
    assert (operator.run(run)["status"], probe.calls) == ("succeeded", ["1", "2"])


def test_skipping_a_copy_skips_the_overwrite_that_follows_it(operator, home, policy):
    policy(tools='[paths]\nwrite = ["**"]')
    before = (home.workspace / "README.md").read_text()
    overwrite = step(3, "write_file", 2, path="README.md", content="new")
    run = operator.execute(plan(*COPY["steps"], overwrite, step(4, "wait", 3, seconds=0)))["id"]
    assert statuses(operator.decide(run, 2, "skip")) == ["succeeded", "succeeded", *["skipped"] * 3]
    assert (home.workspace / "README.md").read_text() == before
    assert [event["data"].get("because") for event in operator.events(run, "step.skipped")] == [None, 2, 2]


def test_rejecting_a_step_ends_the_run(operator):
    run = operator.execute(COPY)["id"]
    assert statuses(operator.decide(run, 2, "reject")) == ["rejected", "succeeded", "cancelled"]


@pytest.mark.parametrize(
    ("number", "decision", "expected"),
    [(2, "done", (409, "wrong_state")), (1, "confirm", (409, "wrong_state")), (7, "skip", (404, "not_found"))],
)
def test_a_decision_that_does_not_fit_is_refused(operator, number, decision, expected):
    run = operator.execute(COPY)
    assert refusal(operator.post(run["id"], f"steps/{number}/decision", attempt=1, decision=decision)) == expected
    assert operator.run(run["id"]) == run


@pytest.mark.parametrize("fault", FAULTS)
def test_promise_4_a_side_effect_that_breaks_is_unknown_and_not_repeated(operator, probe, fault):
    run = operator.execute(plan(probe.step(1, "odd", does=fault)))
    assert (statuses(run), probe.calls) == (["waiting", "unknown"], ["1"])


def test_promise_4_a_side_effect_that_times_out_is_unknown(operator, probe, monkeypatch):
    monkeypatch.setattr(Count, "timeout", 0)
    assert statuses(operator.execute(plan(probe.step(1, "count", held=True)))) == ["waiting", "unknown"]


@pytest.mark.parametrize(
    ("decision", "after", "calls"),
    [("done", "succeeded", ["1", "2"]), ("retry", "succeeded", ["1", "1", "2"]), ("skip", "skipped", ["1"])],
)
def test_a_person_settles_an_unknown_step(operator, probe, decision, after, calls):
    run = operator.execute(plan(probe.step(1, "odd", does="error"), probe.step(2, "count", 1)))["id"]
    assert statuses(operator.decide(run, 1, decision)) == ["succeeded", after, after]
    assert probe.calls == calls


@pytest.mark.usefixtures("no_replans")
def test_a_step_marked_done_has_no_output_to_refer_to(operator, probe):
    run = operator.execute(plan(probe.step(1, "odd", does="error"), probe.step(2, "hold", note="${steps.1}")))["id"]
    assert "left no output" in operator.decide(run, 1, "done")["error"]


@pytest.mark.usefixtures("no_replans")
def test_a_run_does_not_fail_until_its_unknown_step_is_settled(operator, probe):
    failing = probe.step(2, "hold") | {"expect": {"contains": "x"}}
    run = operator.execute(plan(probe.step(1, "odd", does="error"), failing))
    assert statuses(run) == ["waiting", "unknown", "failed"]
    assert statuses(operator.decide(run["id"], 1, "done")) == ["failed", "succeeded", "failed"]


def test_an_unknown_step_of_an_ended_run_can_be_settled_but_not_retried(operator, probe):
    run = operator.execute(plan(probe.step(1, "odd", does="error")))["id"]
    operator.post(run, "cancel")
    assert refusal(operator.post(run, "steps/1/decision", attempt=1, decision="retry")) == (409, "wrong_state")
    work()
    assert statuses(operator.decide(run, 1, "done")) == ["cancelled", "succeeded"]
