"""Usage, cost and budgets."""

import asyncio
import threading
from dataclasses import replace

import pytest
from django.utils import timezone

from runs.actions import calls
from runs.actions.leases import claim
from runs.engine.llm.model import ModelRequest, Reply, Usage
from runs.engine.llm.prices import Prices
from runs.models import Call, Run
from runs.worker.model_calls import Asker, current_model
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import statuses, work, work_on, working
from tests.support.messages import Fail, as_model_writes, say

pytestmark = pytest.mark.usefixtures("sound_record")
READ = plan(step(1, "read_file", path="README.md"))
TWO_ANSWERS = plan(step(1, "synthesize"), step(2, "synthesize"))
REQUEST = ModelRequest(role="fast", system="s", turns=(), max_tokens=5000)


def test_usage_and_cost_count_cache_tokens(operator, claude):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 4000}
    claude.will(say(as_model_writes(READ), usage=usage, output_tokens=300))
    assert operator.run(operator.submit())["usage"] == {
        "calls": 1,
        "input_tokens": 1000,
        "cache_read_tokens": 20_000,
        "cache_write_tokens": 4000,
        "output_tokens": 300,
        "cost_usd": pytest.approx((1000 * 2 + 20_000 * 0.1 + 4000 * 2 * 1.25 + 300 * 10) / 1e6),
    }


def test_an_unknown_price_is_null_until_it_is_given(operator, claude, settings, home):
    settings.AGENTUI = replace(settings.AGENTUI, model="local")
    claude.will(READ, READ)
    assert operator.run(operator.submit())["usage"]["cost_usd"] is None
    (home.data / "prices.toml").write_text("[local]\ninput = 1\noutput = 5\ncache_read = 0\n")
    assert operator.run(operator.submit())["usage"]["cost_usd"] == (1000 + 200 * 5) / 1e6


@pytest.mark.parametrize(("key", "limit"), [("max_model_calls", 0), ("max_tokens", 9000), ("max_cost_usd", 0.01)])
def test_promise_8_no_call_is_made_whose_worst_case_passes_the_budget(operator, claude, policy, key, limit):
    policy(f"{key} = {limit}")
    claude.will(READ)
    assert key in operator.run(operator.submit())["error"]
    assert claude.requests == []


def test_promise_8_the_planner_and_the_steps_share_one_budget(operator, claude, policy):
    policy("max_model_calls = 2")
    claude.will(TWO_ANSWERS, "one", "two")
    run = operator.act(operator.submit(), "approve", version=1)
    assert (sorted(statuses(run)), len(claude.requests)) == (["failed", "failed", "succeeded"], 2)
    assert "max_model_calls" in run["error"]


@pytest.mark.django_db(transaction=True)
def test_promise_8_a_call_waits_while_only_a_reservation_is_in_its_way(operator, claude, policy):
    policy("max_tokens = 9000")
    gate = threading.Event()
    claude.will(say(gate, "one"), "two")
    run = operator.start(TWO_ANSWERS)
    with working(gate):
        wait_for(lambda: claude.requests)
    assert operator.run(run)["status"] == "succeeded"
    assert operator.kinds(run, "call") == ["call.started", "call.succeeded"] * 2


def test_promise_8_a_dead_workers_call_is_charged_at_its_worst_case(operator):
    run = operator.start(READ)
    with claim(run, to_plan=False).change() as c:
        calls.reserve(c, 1, "key", "claude-sonnet-5-6", REQUEST, Prices())
    Run.objects.update(lease_until=timezone.now())
    work()
    usage = operator.run(run)["usage"]
    worst_case_usd = (2 * REQUEST.worst_case.input_tokens + 10 * REQUEST.max_tokens) / 1_000_000
    assert (usage["output_tokens"], usage["cost_usd"]) == (REQUEST.max_tokens, worst_case_usd)
    assert operator.kinds(run, "call") == ["call.started", "call.lost"]


def test_a_repeated_key_returns_the_stored_reply(operator):
    reply = Reply(text="paid for", usage=Usage(output_tokens=3), stop_reason="end_turn")
    with claim(operator.start(READ), to_plan=False).change() as c:
        calls.settle(c, calls.reserve(c, 1, "key", "model", REQUEST, Prices()), reply, Prices(), None)
        assert calls.reserve(c, 1, "key", "model", REQUEST, Prices()) == reply
    assert Call.objects.count() == 1


def test_a_call_that_is_stopped_while_it_reserves_costs_nothing(operator, claude):
    asked = threading.Event()

    async def ask_and_stop(writer):
        asking = asyncio.create_task(Asker(writer, current_model(), 1, "step 1")("key", REQUEST))
        await asyncio.sleep(0)
        asking.cancel()
        asked.set()
        await asyncio.wait([asking])

    def turns(writer):
        stopped = writer.launch(ask_and_stop(writer))
        wait_for(asked.is_set)
        yield from writer.work(lambda: not stopped.is_done)

    work_on(claim(operator.start(READ), to_plan=False), turns)
    assert list(Call.objects.values_list("status", "cost", "output_tokens")) == [("failed", 0, 0)]
    assert claude.requests == []


@pytest.mark.parametrize(
    "reply", [Fail(408), say('{"steps": [', stop_reason="max_tokens"), "prose"], ids=["failed", "cut off", "repaired"]
)
def test_promise_8_calls_that_bring_no_plan_count_against_the_budget(operator, claude, policy, reply):
    policy("max_model_calls = 2")
    claude.will(reply, reply, READ)
    run = operator.run(operator.submit())
    assert (run["status"], run["usage"]["calls"], len(claude.requests)) == ("failed", 2, 2)
    assert "max_model_calls" in run["error"]


def test_a_call_that_breaks_off_is_charged_for_what_it_wrote(operator, claude):
    claude.will(say("x" * 4000, stop_reason=None), READ)
    usage = operator.run(operator.submit())["usage"]
    assert (usage["calls"], usage["input_tokens"], usage["output_tokens"]) == (2, 2000, 1000 + 200)


def test_promise_8_an_exhausted_budget_causes_no_replan(operator, claude, policy):
    policy("max_tokens = 100")
    run = operator.execute(plan(step(1, "synthesize")))
    assert (run["status"], operator.kinds(run["id"], "run.replanning"), claude.requests) == ("failed", [], [])


def test_promise_8_a_replan_that_the_budget_does_not_cover_ends_the_run(operator, claude, probe, policy):
    policy("max_model_calls = 1")
    claude.will(plan(probe.unmet(1, "hold")))
    run = operator.approve(operator.submit())
    assert (run["status"], run["version"], len(claude.requests)) == ("failed", 1, 1)
    assert all(said in run["error"] for said in ("Step 1 failed", "max_model_calls"))
