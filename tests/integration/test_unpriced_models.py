"""A model with no listed price is budgeted at the highest known one, which is never given as its cost."""

import re
from dataclasses import replace
from typing import get_args

import pytest
from anthropic.types import Model

from runs.engine.llm.model import Usage
from runs.engine.llm.prices import Prices
from tests.support.helpers import plan, step
from tests.support.messages import as_model_writes, say

READ = plan(step(1, "read_file", path="README.md"))


@pytest.fixture
def unpriced(claude, settings, sound_record):
    settings.AGENTUI = replace(settings.AGENTUI, model="local", fast_model="local")
    return claude


def test_every_model_that_the_sdk_names_has_a_price():
    names = get_args(get_args(Model)[0])
    assert "claude-sonnet-5-6" in names
    assert [name for name in names if Prices().cost(name, Usage()) is None] == []


def test_the_highest_known_price_includes_an_installations_own(tmp_path):
    usage = Usage(input_tokens=1_000, output_tokens=100)
    assert Prices().budgeted("local", usage) == 1_000 * 10 + 100 * 50
    (tmp_path / "prices.toml").write_text("[dear]\ninput = 20\noutput = 100\ncache_read = 2")
    assert Prices(tmp_path / "prices.toml").budgeted("local", usage) == 1_000 * 20 + 100 * 100


def test_a_models_name_with_an_unquoted_dot_is_explained(tmp_path):
    (tmp_path / "prices.toml").write_text("[llama3.1]\ninput = 0\noutput = 0\ncache_read = 0")
    with pytest.raises(ValueError, match="needs quotes"):
        Prices(tmp_path / "prices.toml")


def test_the_cost_limit_binds_until_the_price_is_given(operator, unpriced, policy, home):
    policy("max_cost_usd = 0.5")  # a planning call may write 16,000 tokens, which is $0.80 at the highest price
    unpriced.will(READ)
    error = operator.run(operator.submit())["error"]
    assert ("max_cost_usd" in error, "No price is listed for local" in error, unpriced.requests) == (True, True, [])
    (home.data / "prices.toml").write_text("[local]\ninput = 0\noutput = 0\ncache_read = 0\n")
    assert operator.run(operator.submit())["plan"] == READ


@pytest.mark.slow
@pytest.mark.parametrize("network", ["", "[network]\nweb_search = true"])
@pytest.mark.parametrize(("tokens", "status"), [(100_000, "succeeded"), (200_000, "failed")])
def test_calls_that_have_ended_count_at_the_highest_price(operator, unpriced, policy, network, tokens, status):
    policy("max_cost_usd = 2\nmax_tokens = 9000000", network)
    unpriced.will(say(as_model_writes(plan(step(1, "agent", goal="Look"))), usage={"input_tokens": tokens}), "Done")
    assert operator.approve(operator.submit())["status"] == status


def test_the_highest_price_is_not_given_as_the_cost(operator, unpriced):
    unpriced.will(READ)
    run = operator.submit()
    assert operator.run(run)["usage"]["cost_usd"] is None
    assert operator.events(run, "call.succeeded")[0]["data"]["cost_micro_usd"] is None
    assert re.search(r'id="spent">\s*price unknown\s*<', operator.pages.get(f"/runs/{run}").text)
