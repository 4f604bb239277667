import hashlib

import pytest
import rfc8785

from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.plans.unreadable import Unreadable

STEPS = [{"id": 1, "description": "", "tool": "read_file", "args": {"path": "a.md"}, "depends_on": []}]


@pytest.mark.parametrize("nothing", [[], None, "", [" "], "None.", ["n/a"], ["Nothing is left out."]])
def test_a_plan_that_leaves_nothing_out_has_the_hash_that_it_always_had(nothing):
    plan = read_plan({"steps": STEPS, "left_out": nothing})
    assert (plan.left_out, plan.data()) == ((), {"steps": STEPS})


@pytest.mark.parametrize("given", [["No mail.", "No\n chart."], "No mail.\r\n\r\nNo chart.\nNo mail."])
def test_what_is_left_out_is_a_list_of_sentences_and_part_of_the_hash(given):
    plan = read_plan({"steps": STEPS, "left_out": given})
    assert plan.left_out == plan.model_copy(update={"result": 1}).left_out == ("No mail.", "No chart.")
    assert plan.hash != read_plan(STEPS).hash


@pytest.mark.parametrize("given", [3, True, {"what": "mail"}, [["mail"]], [None]])
def test_anything_else_is_refused(given):
    with pytest.raises(Unreadable, match="`left_out` must be a list of sentences"):
        read_plan({"steps": STEPS, "left_out": given})


@pytest.mark.parametrize("unknown_field", [[], "mail", 3, {"what": None}, ["mail", 1]])
def test_a_stored_plan_with_an_unknown_field_of_that_name_keeps_its_hash(unknown_field):
    stored = {"steps": STEPS, "left_out": unknown_field}
    assert Plan.model_validate(stored).hash == hashlib.sha256(rfc8785.dumps(stored)).hexdigest()
