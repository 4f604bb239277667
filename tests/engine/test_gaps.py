import pytest

from runs.engine.cuts import Cut, cut_in
from runs.engine.plans.gaps import Ending, gaps_of
from runs.engine.plans.reader import read_plan
from runs.engine.tools.command import _fitted
from tests.support.helpers import plan, step

PICTURE = "[image content, which is not kept]"


@pytest.mark.parametrize(
    ("tool", "output", "cut"),
    [
        ("list_files", {"items": [], "truncated": True}, Cut.INCOMPLETE),
        ("list_files", {"items": [], "truncated": False}, None),
        ("tickets.find", {"rows": [], "truncated": True}, Cut.INCOMPLETE),
        ("tickets.get", f"A ticket.\n{PICTURE}", Cut.NOT_TEXT),
        ("tickets.get", {"id": 1, "text": PICTURE}, Cut.NOT_TEXT),
        ("read_file", PICTURE, None),
        ("run_command", {"exit_code": 0, "output": "a\n[cut: 5 more characters]\nb"}, None),
        ("revert", {"reverted": ["a"], "left_out": ["b"]}, Cut.FILES_KEPT),
        ("revert", {"reverted": ["a"], "left_out": []}, None),
    ],
)
def test_an_output_tells_of_its_cut(tool, output, cut):
    assert cut_in(tool, output) is cut


@pytest.mark.parametrize("letter", ["a", "😀", "\x01"])
def test_a_command_that_lost_its_middle_is_cut_whatever_it_printed(letter):
    assert cut_in("run_command", {"output": _fitted(letter * 1_100_000)}) is Cut.NO_MIDDLE


def missing(later, *, side_effect, was_replanned=False):
    """What is missing if the output of step 1 is cut."""
    endings = {1: Ending(side_effect=side_effect, cuts={Cut.TOO_LONG}), 2: Ending()}
    steps = read_plan(plan(step(1, "some.tool"), later, result=2))
    return [gap.step for gap in gaps_of(steps, endings, was_replanned=was_replanned)]


def test_the_long_answer_of_a_side_effect_counts_only_if_a_step_works_from_it():
    assert missing(step(2, "read_file", 1, path="a"), side_effect=True) == []
    assert missing(step(2, "read_file", path="${steps.1}"), side_effect=True) == [1]
    assert missing(step(2, "synthesize", 1), side_effect=True) == [1]


def test_a_cut_read_counts_unless_a_replan_has_left_it_behind():
    assert missing(step(2, "list_files"), side_effect=False) == [1]
    assert missing(step(2, "list_files"), side_effect=False, was_replanned=True) == []
    assert missing(step(2, "synthesize", 1), side_effect=False, was_replanned=True) == [1]
