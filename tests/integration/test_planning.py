"""The planner, with the real SDK and the scripted server."""

import json
import threading
from dataclasses import replace

import pytest
from django.utils import timezone

from runs.actions.leases import claim
from runs.actions.steps import MAX_CRASHES
from runs.engine.planners.prompts import MAX_LISTED_FILES
from runs.models import Progress, Run, Version
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import codes, refusal, work, working
from tests.support.messages import KEY, Fail, as_model_writes, say

pytestmark = pytest.mark.usefixtures("sound_record")
GOOD, OTHER = plan(step(1, "read_file", path="README.md")), plan(step(1, "read_file", path="src/config.py"))
TEXT = as_model_writes(GOOD)
CYCLE = plan(step(1, "wait", 2, seconds=0), step(2, "wait", 1, seconds=0))


def planned(member, task="A task"):
    return member.run(member.submit(task=task))


def last_said(claude):
    return claude.requests[-1]["messages"][-1]["content"]


def test_the_prompt_holds_the_allowed_tools_and_the_policy(operator, claude, home):
    home.policy.write_text('max_steps = 7\n[tools]\nallow = ["read_*", "write_*", "edit_file"]\ndeny = ["edit_file"]\n')
    claude.will(GOOD)
    assert planned(operator, "Explain the project")["plan"] == GOOD
    [request] = claude.requests
    tools, policy = request["system"][0]["text"].split("\nTools:\n")[1].split("\n\nPolicy:\n")
    tools = {tool["name"]: tool for tool in map(json.loads, tools.splitlines())}
    assert list(tools) == ["read_file", "write_file"]
    assert "content" in tools["write_file"]["input_schema"]["required"]
    assert "bytes" in tools["write_file"]["output_schema"]["properties"]
    assert (json.loads(policy)["max_steps"], json.loads(policy)["paths"]["write"]) == (7, ["reports/**"])
    assert (request["model"], request["output_config"]["format"]["type"]) == (home.model, "json_schema")
    assert "Explain the project" in last_said(claude)


def test_the_listing_is_bounded_and_names_no_denied_file(operator, claude, home):
    for number in range(MAX_LISTED_FILES + 1):
        (home.workspace / f"src/{number}.txt").touch()
    claude.will(GOOD)
    planned(operator)
    heading, listing = last_said(claude).splitlines()[:2]
    assert (len(json.loads(listing)), "more files" in heading) == (MAX_LISTED_FILES, True)
    assert "README.md" in listing
    assert ".env.local" not in json.dumps(claude.requests)


def test_the_cached_prefix_is_equal_across_runs(operator, requester, claude, home):
    claude.will(GOOD, GOOD)
    planned(operator, "One task")
    (home.workspace / "new.txt").touch()
    planned(requester, "Another")
    first, second = (request["system"] for request in claude.requests)
    assert first == second
    assert first[-1]["cache_control"] == {"type": "ephemeral"}


def test_a_thinking_block_is_passed_over(operator, claude):
    claude.will(say(TEXT[:20], TEXT[20:], thinking=as_model_writes(OTHER)))
    assert planned(operator)["plan"] == GOOD


UNREADABLE = {
    "cut off": say(TEXT[:-9], stop_reason="max_tokens"),
    "cut off unannounced": TEXT[:-9],
    "prose": "I would start by reading the README.",
    "empty": say(),
}
ILL_FORMED = {"invalid_plan": plan(), "cycle": CYCLE, "unknown_tool": plan(step(1, "teleport"))}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_reply_fails_after_two_repairs(operator, claude, case):
    claude.will(*[UNREADABLE[case]] * 4)
    run = planned(operator)
    assert (run["status"], len(claude.requests)) == ("failed", 3)
    assert "could not be read" in run["error"]
    assert [run["usage"][name] for name in ("calls", "input_tokens", "output_tokens")] == [3, 3000, 600]


@pytest.mark.parametrize("code", ILL_FORMED)
def test_an_ill_formed_plan_goes_to_review_after_two_repairs(operator, claude, code):
    claude.will(*[ILL_FORMED[code]] * 4)
    run = planned(operator)
    assert (run["status"], set(codes(run)), run["usage"]["calls"]) == ("review", {code}, 3)
    assert run["findings"][0]["message"] in last_said(claude)


def test_a_repair_that_works_ends_the_repairs_and_every_draft_is_recorded(operator, claude):
    claude.will(CYCLE, GOOD)
    run = planned(operator)
    assert (run["plan"], run["version"]) == (GOOD, 1)
    calls = [event["data"] for event in operator.events(run["id"], "call.succeeded")]
    assert [call["reply"]["text"] for call in calls] == [as_model_writes(CYCLE), TEXT]
    assert not any("error" in call for call in calls)


def test_a_repair_that_fails_leaves_the_last_readable_draft(operator, claude):
    claude.will(CYCLE, Fail(400))
    assert "cycle" in codes(planned(operator))


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("refusal", "refused"),
        ("model_context_window_exceeded", "context window"),
        *((reason, reason) for reason in ("stop_sequence", "tool_use", "pause_turn")),
    ],
)
def test_a_refusal_or_an_odd_stop_fails_at_once_and_is_counted(operator, claude, reason, said):
    claude.will(say(TEXT, stop_reason=reason), GOOD)
    run = planned(operator)
    assert (run["status"], run["usage"]["calls"], run["usage"]["output_tokens"]) == ("failed", 1, 200)
    assert said in run["error"]


PASSING = {
    "early end": say(TEXT, stop_reason=None),
    "mid-stream error": say(TEXT[:20], error="overloaded_error"),
    "schema not enforced": say("{", stop_reason="schema_enforcement_failed"),
    **{str(status): Fail(status) for status in (408, 409)},
}


@pytest.mark.slow
@pytest.mark.parametrize("case", PASSING)
def test_a_passing_fault_is_sent_again_and_counted(operator, claude, case):
    claude.will(PASSING[case], OTHER)
    run = planned(operator)
    assert (run["plan"], run["usage"]["calls"]) == (OTHER, 2)
    assert claude.requests[0] == claude.requests[1]


@pytest.mark.parametrize(
    ("fault", "calls", "said"),
    [
        (Fail(408), 3, "408"),
        (Fail(404, "not_found_error"), 1, "AGENTUI_MODEL"),
        (say("{", error="invalid_request_error"), 1, "broke off"),
    ],
)
def test_a_lasting_fault_fails_the_run_with_its_cause(operator, claude, fault, calls, said):
    claude.will(*[fault] * 4)
    run = planned(operator)
    assert (run["status"], len(claude.requests), run["usage"]["calls"]) == ("failed", calls, calls)
    assert said in run["error"]


def test_a_wrong_key_is_named(operator, claude, settings):
    settings.AGENTUI = replace(settings.AGENTUI, api_key=KEY + "-wrong")
    assert "ANTHROPIC_API_KEY" in planned(operator)["error"]
    assert len(claude.requests) == 1


def test_a_broken_policy_costs_no_model_call(operator, claude, policy):
    policy("nonsense")
    assert "line 1" in planned(operator)["error"]
    assert claude.requests == []


def test_a_revision_is_told_the_plan_the_edits_and_the_request(operator, claude):
    claude.will(GOOD, plan(step(1, "read_file", path="src/llm.py")))
    run = operator.submit()
    operator.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": OTHER})
    revised = operator.act(run, "revise", version=2, comment="Look at the client")
    assert (revised["status"], revised["version"], Version.objects.get(number=3).origin) == ("review", 3, "revision")
    for told in ('"path":"src/config.py"', '"before":"README.md","after":"src/config.py"', "Look at the client"):
        assert told in last_said(claude)


@pytest.mark.parametrize(("reply", "kind"), [(GOOD, "plan.unchanged"), (Fail(400), "plan.revision_failed")])
def test_a_revision_that_brings_nothing_leaves_the_version_under_review(operator, claude, reply, kind):
    claude.will(reply)
    run = operator.act(operator.submit(GOOD), "revise", version=1, comment="Better")
    assert (run["status"], run["version"], operator.kinds(run["id"])[-1]) == ("review", 1, kind)


def test_a_revision_needs_a_comment(operator):
    assert refusal(operator.post(operator.submit(GOOD), "revise", version=1, comment=" ")) == (422, "empty_comment")


def test_offline_planning_reads_the_named_file_and_is_labelled(operator):
    run = operator.act(operator.submit(task="Summarise docs/runbook.md"), "approve", version=1)
    assert {"path": "docs/runbook.md"} in [each["args"] for each in run["steps"]]
    assert (run["status"], run["usage"]["calls"], Version.objects.get().planner) == ("succeeded", 0, "offline")
    assert run["result"]


@pytest.mark.django_db(transaction=True)
def test_a_plan_streams_as_progress_and_cancel_stops_the_call(operator, claude):
    gate = threading.Event()
    claude.will(say(TEXT[:20], gate, TEXT[20:]))
    run = operator.call("POST", "/runs", {"task": "A task"})["id"]
    with working(gate) as worker:
        wait_for(Progress.objects.filter(text=TEXT[:20]).exists)
        operator.post(run, "cancel")
        wait_for(worker.done)
    ended = operator.run(run)
    assert (ended["status"], ended["version"], ended["usage"]["input_tokens"]) == ("cancelled", None, 1000)
    assert not Progress.objects.exists()


def test_a_planner_that_keeps_dying_is_given_up(operator, claude):
    run = operator.call("POST", "/runs", {"task": "A task"})["id"]
    for _ in range(MAX_CRASHES):
        claim(run, to_plan=True)
        Run.objects.update(lease_until=timezone.now())
    work()
    assert "died" in operator.run(run)["error"]
    assert claude.requests == []
