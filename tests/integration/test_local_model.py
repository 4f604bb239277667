"""A server of one's own that speaks Messages: it needs no key, costs nothing, and may be slow."""

import json
import threading
from dataclasses import replace

import pytest

from tests.engine.helpers import data_set
from tests.support.helpers import plan, step
from tests.support.messages import Fail, say, use
from tests.support.previews import previewed

pytestmark = pytest.mark.usefixtures("sound_record")
READ = plan(step(1, "read_file", path="README.md"))


@pytest.fixture
def local(messages, start_with):
    messages.key = None
    start_with(AGENTUI_MODEL="qwen3:8b", ANTHROPIC_BASE_URL=f"{messages.url}/v1/")
    return messages


def test_an_address_and_a_name_are_enough_and_no_budget_of_dollars_binds(operator, local, policy, start_with):
    start_with(AGENTUI_DAILY_BUDGET_USD="0")
    policy("max_cost_usd = 0")
    local.will(plan(step(1, "agent", goal="Answer"), step(2, "synthesize", 1)), "Found", "Summed up")
    run = operator.approve(operator.submit())
    assert (run["result"], run["usage"]["cost_usd"], local.last_sent[0]) == ("Summed up", 0, "/v1/messages")
    assert [request["model"] for request in local.requests] == ["qwen3:8b"] * 3


def test_its_calls_are_still_counted_and_a_price_can_be_given(operator, local, policy, home):
    (home.data / "prices.toml").write_text('["qwen3:8b"]\ninput = 1\noutput = 5\ncache_read = 0\n')
    policy("max_model_calls = 1")
    local.will("No plan", READ)
    run = operator.run(operator.submit())
    assert ("max_model_calls" in run["error"], run["usage"]["cost_usd"]) == (True, 0.002)


def test_a_server_that_wants_a_key_says_how_to_give_one(operator, local, start_with):
    local.key = "dummy-local-key-7f3a91c2"
    local.will(READ)
    assert "set ANTHROPIC_API_KEY and AGENTUI_PROVIDER=local" in operator.run(operator.submit())["error"]
    start_with(ANTHROPIC_API_KEY=local.key, AGENTUI_PROVIDER="local")
    run = operator.run(operator.submit())
    assert (run["plan"], run["usage"]["cost_usd"]) == (READ, 0)


def test_a_model_that_is_loading_is_waited_for_but_one_that_cannot_load_is_not(operator, local):
    local.will(*[Fail(503, message="Loading model")] * 4, *[Fail(500, message="Not enough memory")] * 3, READ)
    assert "Not enough memory" in operator.run(operator.submit())["error"]


def test_prose_with_a_list_in_it_is_sent_back_and_not_taken_for_steps(operator, local):
    local.will("# Ticket sorter\n\n- `src/config.py` holds the settings.\n- `src/llm.py` calls the model.\n", READ)
    assert operator.run(operator.submit())["plan"] == READ
    assert "It is prose" in local.requests[1]["messages"][-1]["content"]


def test_a_call_that_comes_without_arguments_is_made(operator, local):
    local.will(use(("list_files", None)), READ)
    assert operator.run(previewed(operator))["plan"] == READ
    assert "README.md" in local.requests[1]["messages"][-1]["content"][0]["content"]


def test_silence_is_borne_for_as_long_as_the_setting_says(operator, local, settings):
    settings.AGENTUI = replace(settings.AGENTUI, model_timeout=0.1)
    local.otherwise = lambda request: say(threading.Event())
    assert "raise AGENTUI_MODEL_TIMEOUT_SECONDS" in operator.run(operator.submit())["error"]


@pytest.mark.slow
def test_recorded_replies_of_small_models_end_in_review_or_in_a_reason(operator, local):
    for line in data_set("small-model-replies/replies.jsonl").read_text().splitlines()[::3]:
        local.reset()
        local.will(*[json.loads(line)["text"]] * 3)
        run = operator.run(operator.submit())
        assert run["status"] == "review" or "plan could not be read" in run["error"], run["error"]
