"""What a pasted plan says outside its steps reaches the steps that it governs."""

import pytest

from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import PlanTooLarge

RULES = "## Do not\n- Open the folder ${steps.1}\n\n## Notes\n- Answer in French"


def test_each_agent_step_is_told_the_plans_notes(operator, claude, sound_record):
    claude.will("Un.", "Deux.")
    run = operator.execute(f"## Steps\n1. Read the guide\n2. Sum it up\n\n{RULES}\n")
    assert run["result"] == "Deux."
    assert [RULES in request["messages"][0]["content"] for request in claude.requests] == [True, True]


def test_notes_that_are_too_long_to_give_to_every_step_are_named_as_the_cause():
    with pytest.raises(PlanTooLarge, match="text outside the steps"):
        read_plan("## Steps\n" + "- Look\n" * 900 + "\n## Notes\n" + "word " * 100_000)
