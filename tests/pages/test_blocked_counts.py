"""What Runs and the inbox say of a plan that is blocked, or was."""

import re

import pytest

from runs.actions import recounting
from runs.actions.users import set_enabled
from runs.audit.ledger import SYSTEM
from tests.support.audit import FAILING, READ, UNLISTED, text_of
from tests.support.helpers import plan, step


@pytest.fixture
def said(operator, monkeypatch):
    def said():
        monkeypatch.setattr(recounting, "_next_look", 0)
        recounting.recount_blocked()
        inbox, runs = (
            re.findall(r"\d+ blocked|Review (?:the|a) \w+", text_of(operator.pages.get(p))) for p in ("/", "/runs")
        )
        assert inbox == runs
        return runs

    return said


def test_the_count_follows_the_policy_both_ways(operator, home, said):
    operator.submit(READ)
    assert said() == ["Review the plan"]
    home.policy.write_text('[tools]\n[paths]\ndeny = ["src/"]\n')
    assert said() == ["1 blocked"]
    home.policy.write_text("[tools]\n")
    assert said() == ["Review the plan"]


def test_a_missing_file_that_appears_blocks_no_more(operator, home, said):
    operator.submit(plan(step(1, "read_file", path="later.md")))
    assert said() == ["1 blocked"]
    (home.workspace / "later.md").write_text("Here")
    assert said() == ["Review the plan"]


def test_a_step_is_not_blocked_while_its_override_stands(admin, home, said):
    home.policy.write_text("approvals = 2\n[tools]\n")
    run = admin.submit(UNLISTED)
    assert said() == ["1 blocked"]
    admin.approve(run, override="Agreed")
    assert said() == ["Review the plan"]
    set_enabled(SYSTEM, admin.user, enabled=False)
    assert said() == ["1 blocked"]


def test_a_step_that_has_run_is_not_counted(operator, home, said):
    operator.execute(plan(step(2, "read_file", path="src/llm.py"), FAILING["steps"][0] | {"depends_on": [2]}))
    home.policy.write_text('[tools]\n[paths]\ndeny = ["src/"]\n')
    assert said() == ["Review a replan"]
