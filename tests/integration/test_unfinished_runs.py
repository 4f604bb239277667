"""The limit on each person's unfinished runs."""

from dataclasses import replace

import pytest

from agentui.config import ConfigError, read_config
from runs.models import Run
from tests.support.audit import READ, text_of
from tests.support.inline import refusal

REFUSAL = "You have 2 unfinished runs, and one person may have 2, so this one was not submitted."


@pytest.fixture(autouse=True)
def _two_at_most(home, settings):
    settings.AGENTUI = replace(home, max_unfinished_runs=2)


def send(member, **headers):
    return member.request("POST", "/runs", {"task": "A task"}, **headers)


def test_a_person_at_the_limit_is_refused_until_a_run_ends_and_others_are_not(requester, operator):
    under_review = requester.submit(READ)
    assert send(requester).status_code == 201
    refused = send(requester)
    assert (refusal(refused), Run.objects.count()) == ((429, "too_many_runs"), 2)
    assert refused.json()["message"].startswith(REFUSAL)
    assert send(operator).status_code == 201
    requester.post(under_review, "cancel")
    assert send(requester).status_code == 201


def test_a_repeated_key_gets_its_run_at_the_limit(requester):
    runs = [send(requester, **{"Idempotency-Key": key}).json()["id"] for key in ("a", "b", "a", "b")]
    assert runs[2:] == runs[:2]
    assert send(requester, **{"Idempotency-Key": "c"}).status_code == 429


def test_the_task_box_the_examples_and_run_again_refuse_too(operator):
    ended = operator.execute(READ)["id"]
    assert [operator.pages.post(f"/runs/{ended}/again").status_code for _ in range(2)] == [302, 302]
    typed = operator.pages.post("/runs/new", {"task": "Words that took a while"})
    others = [operator.pages.post(f"/runs/{ended}/again"), operator.pages.post("/runs/new", {"example": "0"})]
    assert [(each.status_code, REFUSAL in each.text) for each in (typed, *others)] == [(429, True)] * 3
    assert "Words that took a while" in typed.text
    assert "at most 2 for each person; you have 2" in text_of(operator.pages.get("/policy"))


def test_the_api_describes_both_refusals(requester):
    paths = requester.call("GET", "/openapi.json")["paths"]
    described = paths["/api/v1/runs"]["post"]["responses"]["429"]["description"]
    assert "`too_many_runs`" in described
    assert "`daily_budget_spent`" in described


def test_the_limits_have_defaults_and_can_be_set():
    default = read_config({})
    given = read_config({"AGENTUI_MAX_UNFINISHED_RUNS": " 1000 ", "AGENTUI_DAILY_BUDGET_USD": "2.50"})
    assert (default.max_unfinished_runs, default.daily_budget_usd) == (250, 100)
    assert (given.max_unfinished_runs, given.daily_budget_usd) == (1000, 2.5)


@pytest.mark.parametrize("name", ["AGENTUI_MAX_UNFINISHED_RUNS", "AGENTUI_DAILY_BUDGET_USD"])
def test_a_limit_that_is_no_plain_number_is_refused_by_name(name):
    for value in ("-1", "1,000", "$5", "nan", "inf", "none"):
        with pytest.raises(ConfigError, match=name):
            read_config({name: value})
