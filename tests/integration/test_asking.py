"""The planner asks or declines, in place of a plan."""

import json
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from runs.actions import asking, planning
from runs.actions.restoring import take_back
from runs.audit import traces
from runs.models import Content, Run
from runs.models.notices import Notice
from runs.notifications.text import is_answered
from runs.web.presenters.lists import waiting_for
from runs.worker.reaper import reap
from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses, work
from tests.support.messages import asks, declines, use
from tests.support.record import printed

pytestmark = pytest.mark.usefixtures("sound_record")

READ = plan(step(1, "read_file", path="README.md"))
WHICH = asks("Which exports are old?", "Before 2024", "All of them")
LOOK = use(("read_file", {"path": "README.md"}))


def told(request):
    return json.dumps(request["messages"], ensure_ascii=False)


def inbox(member):
    return [run.pk for run in waiting_for(member.user)]


def started(requester, operator):
    run = requester.call("POST", "/runs", {"task": "A task", "preview": True})["id"]
    operator.act(run, "preview")
    return run


def test_a_question_waits_for_its_asker_and_the_answer_is_told_for_every_later_plan(requester, operator, claude):
    claude.will(WHICH, READ, READ)
    run = requester.submit()
    waiting = requester.run(run)
    assert (waiting["status"], waiting["version"], waiting["question"]["number"]) == ("waiting", None, 1)
    assert waiting["question"]["choices"] == ["Before 2024", "All of them"]
    assert (inbox(requester), inbox(operator)) == ([run], [])
    assert "Answer a question" in requester.pages.get("/").text
    for action in ("pause", "preview"):
        assert "waits for the answer" in operator.post(run, action).json()["message"]

    planned = requester.act(run, "answer", question=1, answer="Those of <b>2019</b>")
    assert (planned["status"], planned["question"], planned["plan"]["steps"]) == ("review", None, READ["steps"])
    assert [(e["actor"], e["data"]["answer"]) for e in operator.events(run, "planner.answered")] == [
        ("requester", "Those of <b>2019</b>")
    ]
    assert "Those of &lt;b&gt;2019" in operator.pages.get(f"/runs/{run}").text
    operator.act(run, "revise", version=1, comment="Shorter")
    assert ["old?\\nThe answer: Those of <b>2019</b>" in told(each) for each in claude.requests] == [False, True, True]


def test_an_answer_counts_once_and_only_for_the_question_that_it_names(operator, admin, claude, policy):
    policy("self_approval = false")
    claude.will(WHICH, asks("Delete or archive?"))
    run = operator.submit()
    assert inbox(operator) == [run]
    assert refusal(operator.post(run, "answer", question=1, answer=" ")) == (422, "empty_answer")
    assert refusal(operator.post(run, "answer", question=2, answer="Yes")) == (409, "wrong_state")
    assert admin.act(run, "answer", question=1, answer="All of them")["question"]["number"] == 2
    assert refusal(operator.post(run, "answer", question=1, answer="Before 2024")) == (409, "already_answered")


def test_asking_is_bounded_and_an_answered_question_is_not_asked_again(operator, claude):
    claude.will(asks("One?"), asks("One?"), asks("Two?"), asks("Three?"), asks("Four?"), READ)
    run = operator.submit()
    for number in (1, 2, 3):
        last = operator.act(run, "answer", question=number, answer="Yes")
    assert [event["data"]["question"] for event in operator.events(run, "planner.asked")] == ["One?", "Two?", "Three?"]
    assert (last["status"], "no more questions" in told(claude.requests[4])) == ("review", True)


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (READ | {"question": "Which?"}, "only one of them"),
        (asks("Which?", *"abcdefghi"), "`choices`"),
        (asks("?" * 2_001), "`question`"),
        (plan(declined=True), "`declined`"),
    ],
)
def test_an_answer_of_the_wrong_form_is_repaired_and_empty_fields_are_dropped(operator, claude, reply, fault):
    claude.will(reply, READ | {"question": "", "choices": [], "declined": " "})
    assert operator.run(operator.submit())["plan"] == READ
    assert fault in claude.requests[1]["messages"][-1]["content"]


def test_a_crash_pays_again_neither_for_the_question_nor_for_the_plan(operator, claude, monkeypatch):
    def die_and_recover(module, name):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, Mock(side_effect=RuntimeError("The worker dies before it writes.")))
            with pytest.raises(RuntimeError):
                work()
        Run.objects.update(lease_until=timezone.now(), due_at=timezone.now())
        reap(set())
        work()

    claude.will(WHICH, READ)
    run = operator.call("POST", "/runs", {"task": "A task"})["id"]
    die_and_recover(asking, "ask")
    operator.post(run, "answer", question=1, answer="All of them")
    die_and_recover(planning, "propose")
    assert (operator.run(run)["status"], len(claude.requests)) == ("review", 2)
    assert operator.kinds(run, "planner.") == ["planner.asked", "planner.answered"]
    assert len(operator.kinds(run, "run.recovered")) == 2


def test_a_question_sends_a_notice_survives_a_restore_and_expires_or_is_cancelled(operator, claude, settings):
    settings.AGENTUI = replace(settings.AGENTUI, webhook_url="http://127.0.0.1:1/unused")
    claude.will(WHICH, WHICH)
    expiring, cancelled = operator.submit(), operator.submit()
    assert [(each.occasion, is_answered(each)) for each in Notice.objects.all()] == [("run.question", False)] * 2
    take_back(timezone.now(), 3)
    assert (operator.run(expiring)["question"]["number"], operator.run(expiring)["paused"]) == (1, False)

    operator.act(cancelled, "cancel")
    Run.objects.filter(expires_at__isnull=False).update(expires_at=timezone.now() - timedelta(seconds=1))
    assert "has expired" in operator.post(expiring, "answer", question=1, answer="Late").json()["message"]
    reap(set())
    ended = [operator.run(run) for run in (expiring, cancelled)]
    assert [(run["status"], run["question"]) for run in ended] == [("expired", None), ("cancelled", None)]
    assert "question expired with no answer" in operator.pages.get(f"/runs/{expiring}").text
    assert all(is_answered(each) for each in Notice.objects.filter(occasion="run.question"))
    assert refusal(operator.post(cancelled, "answer", question=1, answer="Late")) == (409, "wrong_state")


def test_retention_removes_a_question_its_answer_and_a_reason(operator, claude, monkeypatch):
    claude.will(WHICH, declines("There are no exports."))
    run = operator.submit()
    operator.act(run, "answer", question=1, answer="The exports of 2019")
    monkeypatch.setattr(traces, "scrub", list)  # it cannot run inside the test's transaction
    printed("forget", "--older-than", 0)
    assert not Content.objects.filter(body__regex="exports|Before 2024").exists()
    assert "The planner declined this task" in operator.pages.get(f"/runs/{run}").text


def test_a_declined_task_ends_with_its_reason_and_no_plan(requester, operator, claude):
    claude.will(declines("No tool can book a flight."))
    run = started(requester, operator)
    ended = requester.run(run)
    assert (ended["status"], ended["outcome"], ended["version"]) == ("failed", "declined", None)
    assert ended["error"] == "No tool can book a flight."
    page = requester.pages.get(f"/runs/{run}").text
    assert ("No tool can book a flight." in page, "The run failed" in page) == (True, False)


def test_a_requesters_own_words_need_a_new_start_but_a_choice_does_not(requester, operator, claude):
    claude.will(WHICH, asks("Delete or archive?", "Delete"), READ)
    run = started(requester, operator)
    assert requester.act(run, "answer", question=1, answer="All of them")["question"]["text"] == "Delete or archive?"
    held = requester.act(run, "answer", question=2, answer="Read everything first")
    assert (held["status"], held["question"], len(claude.requests), inbox(operator)) == ("waiting", None, 2, [run])
    assert "Read everything first" in operator.pages.get(f"/runs/{run}").text
    assert operator.act(run, "preview")["preview"]["status"] == "ready"


def test_the_planner_looks_afresh_after_an_answer(operator, claude, home):
    claude.will(LOOK, WHICH, LOOK, READ)
    run = operator.call("POST", "/runs", {"task": "A task", "preview": True})["id"]
    work()
    (home.workspace / "README.md").write_text("Changed while it waited")
    operator.act(run, "answer", question=1, answer="Any")
    assert "Changed while it waited" in told(claude.requests[-1])


def test_the_look_that_alternatives_share_can_end_in_a_question(operator, claude):
    claude.will(LOOK, WHICH, declines("There are no exports."))
    run = operator.call("POST", "/runs", {"task": "A task", "mode": "alternatives"})["id"]
    work()
    assert operator.act(run, "answer", question=1, answer="All of them")["outcome"] == "declined"
    assert "The answer: All of them" in told(claude.requests[-1])


def test_a_hidden_question_goes_to_operators_until_one_discloses_it(requester, operator, claude):
    claude.will(LOOK, WHICH, READ)
    run = started(requester, operator)
    assert requester.run(run)["question"] == {"number": 1, "text": None, "choices": []}
    assert (inbox(requester), inbox(operator)) == ([run], [run])
    event = operator.run(run)["undisclosed"]
    assert refusal(operator.post(run, "disclose", event=event - 1)) == (409, "wrong_state")
    assert operator.act(run, "disclose", event=event)["undisclosed"] is None
    assert (requester.run(run)["question"]["text"], inbox(operator)) == ("Which exports are old?", [])
    assert requester.act(run, "answer", question=1, answer="Before 2024")["status"] == "review"


def test_a_question_about_a_revision_keeps_the_plan_and_is_answered_by_the_next(operator, claude):
    claude.will(READ, WHICH, declines("It cannot be done."))
    run = operator.submit()
    kept = operator.act(run, "revise", version=1, comment="Clean up too")
    assert (kept["status"], kept["version"], kept["question"]) == ("review", 1, None)
    assert "The planner asks: Which exports are old?" in operator.pages.get(f"/runs/{run}").text
    kept = operator.act(run, "revise", version=1, comment="All of them")
    assert "Which exports are old?" in told(claude.requests[-1])
    assert (kept["status"], kept["outcome"]) == ("review", None)


@pytest.mark.parametrize("reply", [WHICH, declines("Which exports are old? Nothing says.")], ids=["asks", "declines"])
def test_no_plan_in_a_replan_or_a_mend_loses_nothing(operator, claude, probe, reply):
    claude.will(reply, plan(step(1, "read_file", path="README.md") | {"expect": {"contains": "never"}}), reply)
    replanned = operator.execute(plan(probe.step(1, "count"), probe.unmet(2, "count", 1)))
    assert (statuses(replanned), replanned["outcome"]) == (["review", "succeeded", "pending"], None)
    assert "Which exports are old?" in replanned["plan"]["explanation"]
    run = operator.call("POST", "/runs", {"task": "A task", "preview": True})["id"]
    work()
    assert (operator.run(run)["status"], operator.run(run)["preview"]["status"]) == ("review", "failed")
    assert "Which exports are old?" in operator.pages.get(f"/runs/{run}").text


@pytest.fixture
def paused(operator, probe, policy):
    """A run whose first step is done, and whose second waits for a confirmation."""
    policy(tools='confirm = ["write_file"]')
    run = operator.execute(plan(probe.step(1, "count"), step(2, "write_file", 1, path="reports/a.md", content="a")))
    assert refusal(operator.post(run["id"], "revise", version=1, comment="Too soon")) == (409, "wrong_state")
    return operator.act(run["id"], "pause")["id"]


def test_a_paused_run_is_revised_from_where_it_stands_and_needs_a_new_approval(operator, claude, probe, paused):
    claude.will(plan(step(2, "read_file", 1, path="README.md")))
    assert 'data-dialog="revise"' in operator.pages.get(f"/runs/{paused}").text
    operator.post(paused, "revise", version=1, comment="Only read")
    assert refusal(operator.post(paused, "resume")) == (409, "wrong_state")
    work()
    assert (statuses(operator.run(paused)), operator.run(paused)["version"]) == (["review", "succeeded", "pending"], 2)
    assert (statuses(operator.approve(paused)), len(probe.calls)) == (["succeeded"] * 3, 1)


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        (WHICH, "The planner asks: Which"),
        (declines("It cannot be done."), "It cannot be done."),
        (plan(step(2, "write_file", 1, path="reports/a.md", content="a")), "returned the same plan"),
    ],
)
def test_a_paused_run_that_gets_no_new_plan_is_paused_again(operator, claude, probe, paused, reply, note):
    claude.will(reply)
    again = operator.act(paused, "revise", version=1, comment="Change it")
    assert (again["status"], again["paused"], again["version"], again["outcome"]) == ("waiting", True, 1, None)
    assert note in operator.pages.get(f"/runs/{paused}").text
    operator.act(paused, "resume")
    assert (operator.decide(paused, 2, "confirm", attempt=2)["status"], len(probe.calls)) == ("succeeded", 1)


def test_a_restore_during_the_revision_of_a_paused_run_doubts_its_remaining_steps(operator, paused):
    operator.post(paused, "revise", version=1, comment="Change it")
    take_back(timezone.now(), 2)
    assert statuses(operator.run(paused)) == ["waiting", "succeeded", "unknown"]
