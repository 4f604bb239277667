"""A step fails, and the rest of the run is planned again."""

import threading

import pytest

from runs.engine.toolkit.errors import ToolError
from runs.models import Approval, Version
from runs.worker import attempt
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import codes, ids, refusal, statuses, working
from tests.support.messages import Fail, as_model_writes, say
from tests.support.tools import Count, Hold

pytestmark = pytest.mark.usefixtures("sound_record")
AUTO = 'replans = "auto_if_read_only"'
WRITE = step(1, "write_file", path="reports/a.md", content="a")


@pytest.fixture
def halfway(probe):
    """Step 1 succeeds, step 2 fails, and step 3 is left."""
    return plan(probe.step(1, "count"), probe.unmet(2, "hold", 1), probe.step(3, "count", 2))


def last_said(claude):
    return claude.requests[-1]["messages"][-1]["content"]


def replanned(member, run):
    return member.events(run["id"], "plan.replanned")[-1]["data"]


def reversals(diff):
    return [(s["step"], f["field"], f["undoes"]) for s in diff["steps"] for f in s["fields"] if f["undoes"]]


def test_offline_a_copy_of_the_failed_step_comes_back_for_a_person_to_fix(operator, probe, halfway):
    run = operator.execute(halfway)
    assert (statuses(run), ids(run), run["replans"]) == (["review", "succeeded", "pending", "pending"], [1, 3, 4], 1)
    first, last, copy = run["plan"]["steps"]
    assert (copy, last["depends_on"]) == (halfway["steps"][1] | {"id": 4}, [4])
    operator.edit(run["id"], plan(first, last, probe.step(4, "hold", 1)))
    assert statuses(operator.approve(run["id"])) == ["succeeded"] * 4
    assert probe.calls == ["1", "2", "4", "3"]


def test_finished_steps_stay_through_two_replans_and_the_new_ones_run(operator, probe, claude):
    done = [probe.step(1, "count"), probe.step(2, "count", 1)]
    claude.will(
        plan(probe.unmet(1, "hold", note="second try"), probe.step(2, "count", 1, note="end")),
        plan(probe.step(1, "hold", note="third try"), probe.step(2, "count", 1, note="end")),
    )
    run = operator.execute(plan(*done, probe.unmet(3, "hold", 2), probe.step(4, "count", 3)))["id"]
    assert ids(operator.approve(run)) == [1, 2, 7, 8]
    ended = operator.approve(run)
    assert (statuses(ended), ended["plan"]["steps"][:2], ended["replans"]) == (["succeeded"] * 5, done, 2)
    assert probe.calls == ["1", "2", "3", "second try", "third try", "end"]
    assert operator.kinds(run, "step.cancelled") == []


@pytest.mark.parametrize(("tool", "after"), [("count", [1, 3, 4]), ("hold", [1, 4, 5])])
def test_a_pending_step_keeps_its_id_while_it_keeps_its_tool(operator, probe, claude, halfway, tool, after):
    claude.will(plan(probe.step(2, "hold", note="again"), probe.step(3, tool, 2)))
    assert ids(operator.execute(halfway)) == after


def test_an_id_means_the_replys_own_step_or_else_a_finished_one(operator, probe, claude, halfway):
    claude.will(plan(probe.step(2, "hold", note="<${steps.1}>"), probe.step(9, "hold", note="${steps.2}!")))
    run = operator.approve(operator.execute(halfway)["id"])
    assert (run["steps"][2]["args"]["note"], run["result"]) == ("${steps.4}!", "<1>!")


@pytest.mark.parametrize("dangling", [2, 4], ids=["the failed step", "the next free id"])
def test_an_id_that_leads_nowhere_is_never_given_to_a_new_step(operator, probe, claude, halfway, dangling):
    claude.will(*[plan(probe.step(7, "hold"), probe.step(8, "hold", dangling))] * 3)
    run = operator.execute(halfway)
    assert (codes(run), len(claude.requests)) == (["unknown_dependency"], 3)
    assert "Your step 7 is called step" in last_said(claude)


@pytest.mark.slow
@pytest.mark.parametrize(("named", "result"), [({}, "answer"), ({"result": 4}, "found"), ({"result": 1}, "1")])
def test_the_result_stays_with_its_step_unless_the_replan_names_another(operator, probe, claude, named, result):
    answer = probe.step(3, "hold", note="answer")
    claude.will(plan(probe.step(4, "hold", note="found"), answer | {"depends_on": [4]}, **named))
    run = operator.execute(plan(probe.step(1, "hold"), probe.unmet(2, "hold", 1), answer | {"depends_on": [2]}))
    assert operator.approve(run["id"])["result"] == result


def test_a_copy_does_not_take_the_result_by_its_higher_id(operator, probe):
    assert operator.execute(plan(probe.unmet(1, "hold"), probe.step(2, "hold", 1)))["plan"]["result"] == 2


def test_a_default_result_that_is_still_right_is_no_change(operator, probe):
    assert replanned(operator, operator.execute(plan(probe.unmet(1, "hold"))))["diff"]["fields"] == []


def test_the_past_cannot_be_edited(operator, probe, halfway):
    run = operator.execute(halfway)
    first, *rest = run["plan"]["steps"]
    for steps in ([probe.step(1, "count", note="other"), *rest], rest, [first, *rest, probe.step(2, "hold")]):
        assert refusal(operator.edit(run["id"], plan(*steps))) == (409, "locked_step")
    assert operator.run(run["id"])["version"] == 2


def test_a_replan_that_adds_a_write_waits_with_its_whole_record(operator, probe, claude, policy, halfway, home):
    policy(AUTO)
    claude.will(halfway, plan(WRITE, explanation="Writes it down."))
    run = operator.approve(operator.submit(), comment="Mind the order")
    record = replanned(operator, run)
    assert (run["status"], (home.workspace / "reports/a.md").exists()) == ("review", False)
    assert [record[key] for key in ("replan", "trigger", "failed", "finished")] == [1, "unmet", [2], [1]]
    assert "does not contain `never`" in record["error"]
    assert record["explanation"] == "Writes it down."
    assert [(s["step"], s["kind"]) for s in record["diff"]["steps"]] == [(2, "removed"), (3, "removed"), (4, "added")]
    assert (record["usage"]["calls"], record["usage"]["cost_usd"]) == (1, run["usage"]["cost_usd"] / 2)
    assert last_said(claude).endswith(record["told"])
    for told in ('"status":"succeeded","output":"1"', "does not contain", "Mind the order", "new steps from 4"):
        assert told in record["told"]
    operator.approve(run["id"])
    approval = operator.events(run["id"], "plan.approved")[-1]
    assert (approval["actor"], approval["data"]["version"]) == ("operator", 2)


def test_a_step_that_could_not_run_is_recorded_as_failed_not_unmet(operator, probe):
    run = operator.execute(plan(probe.step(1, "hold"), step(2, "read_file", path="${steps.1}")))
    assert (replanned(operator, run)["trigger"], replanned(operator, run).get("told")) == ("failed", None)


def test_a_replan_that_takes_back_an_edit_is_flagged_and_waits(operator, probe, claude, policy):
    policy(AUTO)
    failing = probe.unmet(1, "hold")
    run = operator.submit(plan(failing, probe.step(2, "hold", 1, note="to everyone")))
    operator.edit(run, plan(failing, probe.step(2, "hold", 1, note="to Ada")))
    claude.will(plan(probe.step(2, "hold", note="to everyone")))
    after = operator.approve(run)
    assert '"before":"to everyone","after":"to Ada"' in last_said(claude)
    assert (after["status"], reversals(replanned(operator, after)["diff"])) == (
        "review",
        [(2, "args.note", "operator")],
    )


def test_dropping_an_argument_that_a_person_added_is_flagged_too(operator, probe, claude):
    run = operator.submit(plan(probe.unmet(1, "hold"), WRITE | {"id": 2, "depends_on": [1]}))
    operator.edit(run, plan(probe.unmet(1, "hold"), step(2, "write_file", 1, mode="append", **WRITE["args"])))
    claude.will(plan(WRITE | {"id": 2}))
    assert reversals(replanned(operator, operator.approve(run))["diff"]) == [(2, "args.mode", "operator")]


@pytest.mark.parametrize(
    ("reply", "said"), [(plan(), "no steps"), (Fail(400), "scripted failure")], ids=["e8 empty", "planner fails"]
)
def test_with_no_new_plan_a_person_gets_the_copy(operator, claude, policy, probe, reply, said):
    policy(AUTO)
    claude.will(reply, reply, reply)
    run = operator.execute(plan(probe.step(1, "hold"), probe.unmet(2, "hold", 1)))
    assert (statuses(run), ids(run)) == (["review", "succeeded", "pending"], [1, 3])
    assert said in run["plan"]["explanation"]


def test_a_run_whose_copy_passes_a_plans_limits_fails_readably(operator, probe):
    run = operator.execute(plan(probe.unmet(999_999_999, "hold")))
    assert (run["status"], "cannot be replanned" in run["error"]) == ("failed", True)


def test_a_step_that_always_fails_ends_the_run_with_its_results_kept(operator, probe, claude, policy):
    policy(AUTO)
    claude.will(*[plan(probe.unmet(1, "hold", note="again"))] * 3)
    run = operator.execute(plan(probe.step(1, "count"), probe.unmet(2, "hold", 1)))
    assert (statuses(run), run["replans"], run["steps"][0]["output"]) == (["failed", "succeeded", "failed"], 2, "1")
    assert ("max_replans" in run["error"], probe.calls) == (True, ["1", "2", "again", "again"])


def test_a_read_only_replan_goes_on_as_the_policys_decision(operator, probe, claude, policy):
    policy(AUTO)
    claude.will(plan(probe.step(1, "hold", note="better")))
    run = operator.execute(plan(probe.step(1, "count"), probe.unmet(2, "hold", 1)))
    approval = operator.events(run["id"], "plan.approved")[-1]
    assert (run["status"], run["result"], Approval.objects.last().by) == ("succeeded", "better", "the policy")
    assert (approval["actor"], approval["data"]["by_policy"]) == ("system", "auto_if_read_only")


@pytest.mark.parametrize(("top", "path"), [("", "README.md"), (AUTO, ".env.local")])
def test_promise_1_a_replan_waits_by_default_and_when_blocked(operator, probe, claude, policy, top, path):
    policy(top)
    claude.will(plan(step(1, "read_file", path=path)))
    assert statuses(operator.execute(plan(probe.unmet(1, "hold")))) == ["review", "pending"]


def test_no_replan_until_a_person_has_settled_the_unknown_step(operator, probe, claude):
    claude.will(plan(probe.step(1, "hold")))
    run = operator.execute(plan(probe.step(1, "odd", does="error"), probe.unmet(2, "hold")))
    assert (statuses(run), claude.requests) == (["waiting", "unknown", "failed"], [])
    assert statuses(operator.decide(run["id"], 1, "done")) == ["review", "succeeded", "pending"]
    assert "said that step 1 was done" in last_said(claude)


def test_a_replan_withdraws_a_waiting_confirmation(operator, probe, policy):
    policy(tools='confirm = ["count"]')
    run = operator.execute(plan(probe.step(1, "count"), probe.unmet(2, "hold")))["id"]
    assert refusal(operator.post(run, "steps/1/decision", attempt=1, decision="confirm")) == (409, "wrong_state")
    operator.edit(run, plan(probe.step(1, "count")))
    assert [(s["status"], s["attempt"]) for s in operator.approve(run)["steps"]] == [("waiting", 2)]


def repeats_and_waits(member, run):
    """Approves, and sees the last step pause."""
    assert "repeats_effect" in codes(run)
    last = member.approve(run["id"])["steps"][-1]
    assert last["status"] == "waiting"
    return last["id"]


@pytest.mark.parametrize("tools", ["", 'no_confirm = ["count"]'])
def test_promise_4_a_side_effect_that_was_done_is_repeated_only_on_a_persons_word(
    operator, probe, claude, policy, halfway, tools
):
    policy(tools=tools)
    claude.will(plan(probe.step(1, "count")))
    run = operator.execute(halfway)
    again = repeats_and_waits(operator, run)
    assert probe.calls == ["1", "2"]
    assert (operator.decide(run["id"], again, "confirm")["status"], probe.calls) == ("succeeded", ["1", "2", "1"])


def test_promise_4_a_skipped_side_effect_does_not_slip_back_in(operator, probe, claude):
    sent = probe.step(1, "odd", does="error")
    claude.will(plan(sent))
    run = operator.execute(plan(sent, probe.unmet(2, "hold")))
    repeats_and_waits(operator, operator.decide(run["id"], 1, "skip"))
    assert (sorted(probe.calls), "skipped step 1" in last_said(claude)) == (["1", "2"], True)


@pytest.mark.parametrize("note", ["sent", "${steps.1}"])
def test_promise_4_a_side_effect_that_missed_its_expectation_has_still_happened(operator, probe, policy, note):
    policy(tools='no_confirm = ["count"]')
    run = operator.execute(plan(probe.step(1, "hold", note="sent"), probe.unmet(2, "count", 1, note=note)))
    repeats_and_waits(operator, run)
    assert probe.calls == ["sent", "sent"]


def test_promise_4_a_repeat_that_shows_only_in_its_real_values_pauses(operator, probe, claude, policy, halfway):
    policy(tools='no_confirm = ["count"]')
    claude.will(plan(probe.step(9, "count", note="${steps.1}")))
    run = operator.approve(operator.execute(halfway)["id"])
    assert (statuses(run), probe.calls) == (["waiting", "succeeded", "waiting"], ["1", "2"])


def test_a_revision_after_a_replan_keeps_the_past_and_is_no_replan(operator, probe, claude, halfway):
    claude.will(plan(probe.step(1, "hold", note="a")), plan(probe.step(1, "count", note="b")))
    run = operator.act(operator.execute(halfway)["id"], "revise", version=2, comment="Count instead")
    assert (ids(run), run["replans"], Version.objects.get(number=3).origin) == ([1, 5], 1, "revision")
    assert "does not contain `never`" in last_said(claude)
    assert (operator.approve(run["id"])["status"], probe.calls) == ("succeeded", ["1", "2", "b"])


def test_the_same_remaining_work_after_a_revision_makes_no_version(operator, probe, claude, halfway):
    claude.will(*[plan(probe.step(4, "hold", 1))] * 2)
    run = operator.act(operator.execute(halfway)["id"], "revise", version=2, comment="Better")
    assert (run["version"], operator.kinds(run["id"])[-1]) == (2, "plan.unchanged")


@pytest.mark.django_db(transaction=True)
def test_cancel_during_a_replan_stops_the_call_and_makes_no_version(operator, probe, claude, halfway):
    gate = threading.Event()
    claude.will(say(gate, as_model_writes(plan(WRITE))))
    run = operator.start(halfway)
    with working(gate) as worker:
        wait_for(lambda: claude.requests)
        operator.call("POST", f"/runs/{run}/cancel")
        wait_for(worker.done)
    ended = operator.run(run)
    assert (statuses(ended), ended["version"]) == (["cancelled", "succeeded", "failed", "cancelled"], 1)
    assert operator.kinds(run, "call") == ["call.started", "call.failed"]


@pytest.fixture
def stumbles(monkeypatch):
    """Makes the first calls of the test tools fail."""
    monkeypatch.setattr(attempt, "_FIRST_PAUSE", 0)

    def make(times, *, retryable=True):
        errors, real = [ToolError("Busy.", retryable=retryable)] * times, Hold.run

        async def run(self, args, context):
            note = await real(self, args, context)
            if errors:
                raise errors.pop()
            return note

        monkeypatch.setattr(Hold, "run", run)

    return make


@pytest.mark.parametrize(
    ("tool", "times", "retryable", "calls", "replans"),
    [(Hold, 2, True, 3, 0), (Hold, 3, True, 3, 1), (Hold, 1, False, 1, 1), (Count, 1, True, 1, 1)],
)
def test_only_a_reads_temporary_error_is_retried_and_twice(
    operator, probe, stumbles, tool, times, retryable, calls, replans
):
    stumbles(times, retryable=retryable)
    run = operator.execute(plan(probe.step(1, tool.name)))
    assert (len(probe.calls), run["replans"]) == (calls, replans)
    assert len(operator.events(run["id"], "step.retrying")) == calls - 1


def test_an_empty_result_is_a_success(operator):
    run = operator.execute(plan(step(1, "search", query="no such words")))
    assert (run["status"], run["result"]["items"], run["replans"]) == ("succeeded", [], 0)


def test_a_failure_under_a_broken_policy_is_replanned_once_that_is_mended(operator, probe, policy, monkeypatch):
    async def breaks_policy(self, args, context):
        policy("oops")
        raise ToolError("No.")

    monkeypatch.setattr(Hold, "run", breaks_policy)
    run = operator.execute(plan(probe.step(1, "hold")))
    assert (statuses(run), codes(run)) == (["review", "failed"], ["policy_error"])
    policy()
    after = operator.approve(run["id"])
    assert (statuses(after), after["replans"]) == (["review", "pending"], 1)
