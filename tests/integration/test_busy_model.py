"""A model's service that is overloaded, limits the rate of calls, stalls, or is away for a while."""

import asyncio
import threading

import pytest

from runs.actions import calls
from runs.engine.llm import waiting
from runs.engine.llm.claude import Claude
from runs.engine.llm.model import Busy, ModelError, ModelRequest, Unavailable
from runs.engine.llm.service import USUAL_TIMEOUT, Service
from runs.engine.tools import BUILT_IN
from runs.models import Progress
from runs.state.usage import waiting_key
from runs.worker import model_calls
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import statuses, working
from tests.support.messages import KEY, Fail, say
from tests.support.thinker import search_step, thinker

pytestmark = pytest.mark.usefixtures("sound_record")
READ = plan(step(1, "read_file", path="README.md"))
ANSWER = plan(step(1, "agent", goal="Answer"))
OVERLOADED = Fail(529, "overloaded_error", "Overloaded", headers={})
REQUEST = ModelRequest(role="fast", system="s", turns=(), max_tokens=100)


def asks_for(seconds):
    return Fail(429, "rate_limit_error", "Too many calls", headers={"retry-after": str(seconds)})


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(waiting, "_LONGEST_PAUSE", 0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "busy",
    [OVERLOADED, asks_for(0), Fail(500), Fail(503), say(error="overloaded_error")],
    ids=["overloaded", "rate limit", "broken", "down", "overloaded in the stream"],
)
def test_tries_that_are_turned_away_use_no_budget_and_add_no_events(operator, claude, policy, busy):
    policy("max_model_calls = 1")
    claude.will(*[busy] * 8, READ)
    run = operator.run(operator.submit())
    assert (run["plan"], run["usage"]["calls"], run["usage"]["input_tokens"]) == (READ, 1, 1000)
    started, ended = operator.events(run["id"], "call")
    assert (started["kind"], ended["kind"], ended["data"]["turned_away"]) == ("call.started", "call.succeeded", 8)


def test_replies_that_overload_breaks_off_are_paid_for_and_waited_out(operator, claude):
    claude.will(*[say("x" * 400, error="overloaded_error")] * 4, READ)
    run = operator.run(operator.submit())
    assert (run["plan"], run["usage"]["calls"], run["usage"]["output_tokens"]) == (READ, 5, 4 * 100 + 200)


def test_a_running_plan_waits_and_spends_no_replan(operator, claude):
    claude.will(*[OVERLOADED] * 8, "Done")
    run = operator.execute(ANSWER)
    assert (run["status"], run["version"], run["steps"][0]["attempt"]) == ("succeeded", 1, 1)


def test_the_pauses_grow_obey_the_service_and_end_after_five_minutes(monkeypatch):
    class Clock:
        now = 1.0

        @classmethod
        def monotonic(cls):
            return cls.now

    monkeypatch.setattr(waiting, "time", Clock)
    monkeypatch.setattr(waiting, "_FIRST_PAUSE", 1)
    monkeypatch.setattr(waiting, "_LONGEST_PAUSE", 30)
    backoff, pauses = waiting.Backoff(), []
    while Clock.now < 301:
        pauses.append(backoff.pause_after(Busy("Overloaded.", retry_after=45 if len(pauses) == 6 else None)))
        Clock.now += pauses[-1]
    assert all(most / 2 <= pause <= most for pause, most in zip(pauses, [1, 2, 4, 8, 16, 30], strict=False))
    assert pauses[6] == 45
    with pytest.raises(Unavailable, match="5 minutes"):
        backoff.pause_after(Busy("Overloaded."))


def test_planning_fails_with_the_cause_when_the_wait_would_be_too_long(operator, claude):
    claude.will(asks_for(3600), READ)
    run = operator.run(operator.submit())
    assert (run["status"], run["usage"]["calls"], len(claude.requests)) == ("failed", 0, 1)
    assert "429: Too many calls. It asks for a wait of 3,600 seconds" in run["error"]


JUDGED = step(1, "read_file", path="README.md") | {"expect": {"judge": "It describes a project"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asking_step", "reply"),
    [
        (ANSWER["steps"][0], lambda _: say("Done")),
        (search_step(), thinker),
        (JUDGED, lambda _: say('{"reason": "It does", "holds": true}')),
    ],
    ids=["an agent", "a search", "an expectation"],
)
def test_an_outage_that_outlasts_the_wait_pauses_the_run_with_no_replan(operator, claude, asking_step, reply):
    claude.otherwise = lambda _: asks_for(3600)
    run = operator.execute(plan(asking_step))
    assert (statuses(run), run["paused"], run["version"]) == (["waiting", "pending"], True, 1)
    assert "Resume the run" in operator.events(run["id"], "run.paused")[0]["data"]["error"]
    claude.otherwise = reply
    assert operator.act(run["id"], "resume")["status"] == "succeeded"
    assert operator.kinds(run["id"], "call.given_up") == []


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("waiter", [None, 1], ids=["the planner", "a step"])
def test_a_wait_is_shown_and_cancel_ends_it_at_no_cost(operator, claude, waiter):
    claude.will(asks_for(170))
    run = operator.start(ANSWER) if waiter else operator.call("POST", "/runs", {"task": "A task"})["id"]
    with working() as worker:
        notice = wait_for(Progress.objects.filter(step=waiting_key(waiter)).first).text
        operator.post(run, "cancel")
        wait_for(worker.done)
    ended = operator.run(run)
    assert "429: Too many calls. Waiting to try again, for up to 5 minutes in all (tried 1 time so far)." in notice
    assert (ended["status"], ended["usage"]["calls"], ended["usage"]["cost_usd"]) == ("cancelled", 0, 0)


@pytest.mark.slow
def test_a_wait_longer_than_the_tools_time_limit_does_not_end_the_step(operator, claude, policy, monkeypatch):
    policy("max_replans = 0", "[network]\nweb_search = true")
    monkeypatch.setattr(next(type(tool) for tool in BUILT_IN if tool.name == "search"), "timeout", 1)
    claude.will(asks_for(1.5), say(found=[("https://a.example/1", "First", None)]))
    run = operator.execute(plan(step(1, "search", query="When?", source="web")))
    assert (run["status"], run["steps"][0]["attempt"]) == ("succeeded", 1)


def test_a_tools_time_limit_goes_on_after_its_model_calls():
    async def tool():
        async with waiting.tool_timeout(0.01):
            with waiting.tool_clocks_stopped(), waiting.tool_clocks_stopped():
                await asyncio.sleep(0.05)
            passed.append("the calls")
            await asyncio.Event().wait()

    passed = []
    with pytest.raises(TimeoutError):
        asyncio.run(tool())
    assert passed == ["the calls"]


def test_a_call_behind_a_waiting_one_does_not_keep_asking_the_database(operator, claude, policy, monkeypatch):
    policy("max_model_calls = 9\nmax_tokens = 9000")  # room for one reservation at a time
    reserve, answers = calls.reserve, []

    def noting(*args, **named):
        answers.append(reserve(*args, **named))
        return answers[-1]

    monkeypatch.setattr(calls, "reserve", noting)
    claude.will(asks_for(0.5), "one", "two")
    assert operator.execute(plan(step(1, "synthesize"), step(2, "synthesize")))["status"] == "succeeded"
    assert answers.count(calls.HeldUp.BY_RUN) == 1


def test_a_stalled_stream_is_given_up_and_tried_again(operator, claude, monkeypatch):
    monkeypatch.setattr(model_calls, "_STALL", 1 / USUAL_TIMEOUT)
    claude.will(say('{"steps', threading.Event()), READ)
    run = operator.run(operator.submit())
    assert run["plan"] == READ
    assert "stood still" in operator.events(run["id"], "call.failed")[0]["data"]["error"]


async def last_reply(model):
    return [reply async for reply in model.stream(REQUEST)][-1]


def test_a_lost_connection_is_waited_for_only_if_the_service_has_answered_before(messages):
    async def fail_both():
        known, unknown = (Claude(Service(messages.url, KEY), {"fast": "model"}) for _ in range(2))
        await last_reply(known)
        messages.close()
        return await asyncio.gather(last_reply(known), last_reply(unknown), return_exceptions=True)

    messages.will("Here")
    assert [type(error) for error in asyncio.run(fail_both())] == [Busy, ModelError]


@pytest.mark.slow
def test_more_calls_than_a_usual_connection_pool_holds_are_under_way_at_once(messages):
    count, all_are_here = 150, threading.Event()

    def answer(_):
        if len(messages.requests) == count:
            all_are_here.set()
        return say(all_are_here, "Done")

    async def ask_all():
        model = Claude(Service(messages.url, KEY), {"fast": "model"})
        return await asyncio.gather(*(last_reply(model) for _ in range(count)))

    messages.otherwise = answer
    assert [reply.text for reply in asyncio.run(ask_all())] == ["Done"] * count
