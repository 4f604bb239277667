"""The budget for a day, which the model calls of all runs share."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import Sum
from django.utils import timezone

from runs.actions import calls
from runs.actions.change import change
from runs.audit.ledger import SYSTEM
from runs.engine.llm.model import ModelRequest, Reply, Usage
from runs.models import Call, DailySpend, Progress, Run
from runs.state.usage import waiting_key
from runs.worker import model_calls
from tests.support.audit import READ, text_of
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import refusal, statuses, work, working
from tests.support.messages import Fail, say
from tests.support.thinker import search_step, thinker

pytestmark = pytest.mark.usefixtures("sound_record", "claude")
ASKING = plan(step(1, "synthesize", instruction="Say hello."))
REQUEST = ModelRequest(role="fast", system="s", turns=(), max_tokens=100)
USED_UP = "does not cover another call"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Keeps the tests away from midnight. Add to `clock.ahead` to let time pass."""
    real = timezone.now

    class Clock:
        ahead = datetime(2031, 3, 4, 12, tzinfo=UTC) - real()

    monkeypatch.setattr(timezone, "now", lambda: real() + Clock.ahead)
    return Clock


@pytest.fixture
def budget(claude, settings):
    def set_to(dollars):
        settings.AGENTUI = replace(settings.AGENTUI, daily_budget_usd=dollars)

    return set_to


def totals():
    return list(DailySpend.objects.order_by("day").values_list("spent", "reserved"))


def reserve(run, key="key", model="claude-haiku-5-5"):
    with change(run, SYSTEM) as c:
        return calls.reserve(c, 1, key, model, REQUEST, calls.current_prices())


def settle(call):
    with change(call.run_id, SYSTEM) as c:
        calls.settle(c, call, Reply(usage=Usage(output_tokens=10)), calls.current_prices(), None)


def test_the_day_is_charged_what_the_calls_of_all_runs_cost(operator, requester, claude):
    claude.will(READ, Fail(400), "Hello")
    requester.submit()
    requester.submit()
    operator.execute(ASKING)
    assert totals() == [(4_000 + 200, 0)]
    assert Call.objects.aggregate(total=Sum("cost"))["total"] == 4_200
    assert "$0.0042 of $100.00 is spent today." in text_of(requester.pages.get("/policy"))


def test_a_lost_call_keeps_its_worst_case_and_an_unpriced_one_counts_at_the_highest_price(operator):
    run = operator.submit(READ)
    lost, unpriced = reserve(run), reserve(run, "other", "local")
    assert totals() == [(0, lost.reserved + unpriced.reserved)]
    settle(unpriced)
    settle(unpriced)  # as when the answer to a commit is lost
    with change(run, SYSTEM) as c:
        calls.charge_lost(c)
    assert totals() == [(lost.cost + 10 * 50, 0)]


def test_a_call_that_ends_after_midnight_is_charged_to_the_day_of_its_start(operator, clock):
    run = operator.submit(READ)
    late = reserve(run)
    clock.ahead += timedelta(days=1)
    early = reserve(run, "other")
    settle(late)
    assert totals() == [(5, 0), (0, early.reserved)]


def test_new_work_for_the_model_is_refused_until_the_next_day(operator, claude, budget, clock):
    budget(1)
    claude.will(say("Hello", output_tokens=1_800_000), READ)
    examples = [{"text": "13 - 9 = 4", "good": True}, {"text": "13 + 9 = 22", "good": False}]
    search = operator.submit(plan(search_step(examples=examples)))
    ended = operator.execute(ASKING)["id"]
    refused = [
        operator.request("POST", "/runs", {"task": "A task"}),
        operator.request("POST", "/runs", {"task": "A task", "mode": "explore"}),
        operator.request("POST", "/runs", {"task": "A task", "plan": ASKING}),
        operator.post(search, "revise", version=1, comment="Shorter"),
        operator.post(search, "steps/1/judge", version=1),
    ]
    assert [refusal(each) for each in refused] == [(429, "daily_budget_spent")] * 5
    assert "may spend $1.00 a day; $0.0999 is left" in refused[0].json()["message"]
    assert "starts again at 00:00 UTC on 2031-03-05" in refused[0].json()["message"]
    assert 11 * 3600 < int(refused[0]["Retry-After"]) <= 12 * 3600
    assert operator.pages.post(f"/runs/{ended}/again").status_code == 429
    assert operator.pages.post("/runs/new", {"task": "A task"}).text.count(USED_UP) == 1
    assert [USED_UP in operator.pages.get(path).text for path in ("/", "/policy")] == [True, True]
    assert (Run.objects.count(), len(claude.requests)) == (2, 1)

    clock.ahead += timedelta(hours=12)
    assert USED_UP not in operator.pages.get("/").text
    assert operator.run(operator.submit())["plan"] == READ


def test_work_that_costs_nothing_goes_on(operator, claude, home, settings, budget):
    budget(0)
    assert operator.execute(READ)["status"] == "succeeded"
    operator.call("POST", "/runs", {"task": "To run elsewhere", "plan": ASKING, "execute": False})
    (home.data / "prices.toml").write_text("[local]\ninput = 0\noutput = 0\ncache_read = 0\n")
    settings.AGENTUI = replace(settings.AGENTUI, model="local")
    claude.will(READ)
    assert operator.run(operator.submit())["plan"] == READ
    settings.AGENTUI = replace(home, daily_budget_usd=0)
    assert operator.run(operator.submit(task="What is in README.md?"))["status"] == "review"


def test_a_task_that_was_still_queued_fails_with_the_reason(operator, claude, budget):
    run = operator.call("POST", "/runs", {"task": "A task"})["id"]
    budget(0)
    work()
    assert (operator.run(run)["status"], claude.requests) == ("failed", [])
    assert USED_UP in operator.run(run)["error"]


@pytest.mark.parametrize(
    ("asking_step", "reply"),
    [
        (step(2, "agent", 1, goal="Answer"), lambda _: say("Done")),
        (search_step() | {"id": 2, "depends_on": [1]}, thinker),
        (
            step(2, "read_file", 1, path="README.md") | {"expect": {"judge": "It describes a project"}},
            lambda _: say('{"reason": "It does", "holds": true}'),
        ),
    ],
    ids=["an agent", "a search", "an expectation"],
)
def test_a_run_under_way_pauses_and_goes_on_the_next_day(operator, claude, probe, clock, asking_step, reply):
    claude.otherwise = reply
    run = operator.start(plan(probe.step(1, "count"), asking_step))
    DailySpend.objects.create(day=timezone.now().date(), spent=100_000_000)
    work()
    paused = operator.run(run)
    assert (statuses(paused), paused["paused"], claude.requests) == (["waiting", "succeeded", "pending"], True, [])
    assert "starts again at 00:00 UTC on 2031-03-05" in operator.pages.get(f"/runs/{run}").text
    assert operator.act(run, "resume")["paused"]
    clock.ahead += timedelta(days=1)
    ended = operator.act(run, "resume")
    assert (ended["status"], ended["version"], probe.calls) == ("succeeded", 1, ["1"])


def test_a_replan_is_put_off_and_not_spent(operator, claude, probe, policy, budget):
    policy("max_replans = 1")
    run = operator.start(plan(probe.step(1, "count"), probe.unmet(2, "hold", 1)))
    budget(0)
    work()
    paused = operator.run(run)
    assert (statuses(paused), paused["paused"], paused["version"]) == (["waiting", "succeeded", "failed"], True, 1)
    assert USED_UP in operator.events(run, "run.paused")[0]["data"]["error"]
    budget(100)
    claude.will(plan(step(3, "read_file", path="README.md")))
    assert operator.act(run, "resume")["version"] == 2
    assert (operator.approve(run)["status"], probe.calls) == ("succeeded", ["1", "2"])
    assert [event["data"]["replan"] for event in operator.events(run, "plan.replanned")] == [1]


def test_a_side_effect_that_the_model_cannot_judge_keeps_its_output_for_a_person(operator, probe, budget):
    judged = probe.step(1, "count") | {"expect": {"judge": "It was counted"}}
    run = operator.start(plan(judged, probe.step(2, "hold", note="${steps.1}")))
    budget(0)
    work()
    assert statuses(operator.run(run)) == ["waiting", "unknown", "pending"]
    page = text_of(operator.pages.get(f"/runs/{run}"))
    assert "This step took effect, but its expectation has not been judged." in page
    assert "without an output" not in page
    ended = operator.decide(run, 1, "done")
    assert (statuses(ended), ended["version"], len(probe.calls)) == (["succeeded"] * 3, 1, 2)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("action", ["settle", "cancel"])
def test_a_call_waits_while_only_reservations_are_in_its_way(operator, claude, monkeypatch, action):
    monkeypatch.setattr(model_calls, "_DAILY_BUDGET_POLL", 0.01)
    claude.will("Hello")
    other = reserve(operator.submit(READ))
    other.reserved = 100_000_000
    DailySpend.objects.update(reserved=other.reserved)
    run = operator.start(ASKING)
    with working() as worker:
        notice = wait_for(Progress.objects.filter(step=waiting_key(1)).first).text
        asked = len(claude.requests)
        settle(other) if action == "settle" else operator.post(run, "cancel")
        wait_for(worker.done)
    assert ("reserved for other calls" in notice, asked) == (True, 0)
    expected = ("succeeded", [(205, 0)]) if action == "settle" else ("cancelled", [(0, other.reserved)])
    assert (operator.run(run)["status"], totals()) == expected
