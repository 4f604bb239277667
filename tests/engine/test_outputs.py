"""Summing up without a model, waiting, and what is done with a step's output."""

import asyncio
from datetime import timedelta

import pytest

from runs.engine.plans.schema import Expect
from runs.engine.toolkit.tool import Input
from runs.engine.tools.expect import unmet
from runs.engine.values import CUT_MARK, MAX_OUTPUT_BYTES, bounded, storable
from tests.engine.helpers import FakeContext, run


def summary(scope, *outputs, **args):
    return run(scope, "synthesize", [Input(n, f"source {n}", each) for n, each in enumerate(outputs)], **args)


def test_summary_quotes_the_lines_that_bear_on_the_instruction(scope):
    text = summary(scope, "RETRIES = 3\nENDPOINT = 'x'", instruction="Where are the endpoints?")
    assert "2  ENDPOINT = 'x'" in text
    assert "RETRIES" not in text
    assert "without a model" in text


def test_summary_names_the_files_that_a_search_found(scope):
    assert "### docs/guide.md" in summary(scope, run(scope, "search", query="endpoint"), instruction="endpoint")


@pytest.mark.parametrize("limit", [1, 15, 20, 100])
def test_summary_keeps_to_max_words(scope, limit):
    lines = "\n".join(f"line {n} of many" for n in range(200))
    assert 0 < len(summary(scope, lines, lines, max_words=limit).split()) <= limit


def test_quoted_text_cannot_end_its_block(scope):
    assert "\n````\n  1  a ``` b\n````\n" in summary(scope, "a ``` b")


def test_summary_of_nothing_says_so(scope):
    assert "found nothing" in summary(scope, None, "", {"items": []})


def test_wait_counts_from_the_steps_first_start(scope):
    context = FakeContext(scope.workspace, scope.policy)
    assert asyncio.run(scope.catalog["wait"].call({"seconds": 1.5}, context)) is None
    assert context.slept_until == [context.started_at + timedelta(seconds=1.5)]


@pytest.mark.parametrize(
    ("expect", "met", "not_met", "reason"),
    [
        ({"not_empty": True}, 0, " \n", "is empty"),
        ({"not_empty": True}, {"items": [1]}, {"items": [], "truncated": False}, "is empty"),
        ({"contains": 'a "b"'}, {"items": [{"text": 'a "b"'}]}, "a b", "does not contain"),
    ],
)
def test_expectation_is_met_or_says_why_not(expect, met, not_met, reason):
    assert asyncio.run(unmet(Expect(**expect), met, None)) is None
    assert reason in asyncio.run(unmet(Expect(**expect), not_met, None))


def test_judgement_without_a_model_is_unmet():
    assert "needs a model" in asyncio.run(unmet(Expect(judge="Fine"), "text", None))


def test_any_output_can_be_stored():
    assert storable({1: (float("nan"), b"\xff", "\ud800", 10**19)}) == {"1": ["NaN", "\ufffd", "\ufffd", 10**19]}


def test_long_output_is_cut_with_a_mark():
    text, was_cut = bounded("é" * MAX_OUTPUT_BYTES)
    assert was_cut
    assert text.endswith("é" + CUT_MARK)
    assert len(text.encode()) <= MAX_OUTPUT_BYTES
    assert bounded([1]) == ([1], False)
