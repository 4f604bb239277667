import pytest

from runs.engine.llm.model import Usage
from runs.engine.llm.prices import Prices
from tests.engine.helpers import put


def test_each_kind_of_token_has_its_price():
    usage = Usage(input_tokens=1_000, cache_write_tokens=100, cache_read_tokens=10_000, output_tokens=1)
    assert Prices().cost("claude-sonnet-4-6", usage) == 3_000 + 375 + 3_000 + 15


@pytest.mark.parametrize(("tokens", "cost"), [(0, 0), (1, 1), (100_000, 10_000), (100_010, 50_005)])
def test_cost_rounds_up_and_long_prompts_cost_more(tokens, cost):
    assert Prices().cost("claude-haiku-5-5", Usage(input_tokens=tokens)) == cost


def test_dated_name_has_its_models_price():
    assert Prices().cost("claude-sonnet-4-6-20260101", Usage(output_tokens=1)) == 15


def test_unknown_price_is_none_not_zero(tmp_path):
    assert Prices(tmp_path / "absent.toml").cost("local", Usage()) is None


def test_own_file_adds_to_the_table(tmp_path):
    prices = Prices(put(tmp_path, {"p.toml": "[local]\ninput = 0.1\noutput = 0\ncache_read = 0"}) / "p.toml")
    assert [prices.cost(name, Usage(input_tokens=30)) for name in ("local", "claude-sonnet-4-6")] == [3, 90]


@pytest.mark.parametrize(("text", "cause"), [("[local]\ninput = -1", "`local.input`"), ("[local\n", "line 1")])
def test_bad_file_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        Prices(put(tmp_path, {"p.toml": text}) / "p.toml")
