import hashlib

import pytest
import rfc8785

from runs.engine.planners.brief import Brief
from runs.engine.planners.offline import plan_offline
from runs.engine.planners.remaining import as_whole_plan, with_failed_steps_copied
from runs.engine.plans.history import History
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


YAML_STEPS = "steps:\n  - tool: read_file\n    args: {path: a.md}\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{YAML_STEPS}left_out:\n  - No chart.\n",
        f"left_out:\n- No chart.\n{YAML_STEPS}",
        f"Here it is:\n\nleft_out: No chart.\n{YAML_STEPS}",
        'Here it is: {"left_out": ["No chart."], "steps": [{"tool": "list_files"}]}',
        "## Steps\n\n1. Read a.md\n\n## Left out\n\n- No chart.\n",
        "1. Read a.md\n\n**Left out:**\n- No chart.\n",
    ],
)
def test_every_form_of_a_plan_can_say_it(text):
    plan = read_plan(text)
    assert (len(plan.steps), plan.left_out) == (1, ("No chart.",))


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("Sum up README.md, and email it to the team", "“email it to the team”"),
        ("List the files. Please delete the old exports.", "“Please delete the old exports”"),
        ("Rename foo to bar and run the tests", "No tests are run"),
        ("Rename README.md to INTRO.md and update the uses", "its old name is not changed"),
        ("Find " + " ".join(f'"w{n}"' for n in range(10)), "Not searched for, because there are too many: w8, w9"),
    ],
)
def test_the_offline_planner_lists_what_it_has_no_rule_for(task, words, scope):
    [sentence] = plan_offline(Brief(task), scope).left_out
    assert words in sentence


@pytest.mark.parametrize(
    "task",
    ["Tell me how to deploy, and save a report", "Which files send mail? Do not delete any", "Rename foo to bar"],
)
def test_the_offline_planner_lists_nothing_that_was_not_asked_for(task, scope):
    assert plan_offline(Brief(task), scope).left_out == ()


def test_only_a_person_can_have_the_planner_take_something_off_the_list(scope):
    previous = read_plan({"steps": STEPS, "left_out": ["No chart."]})
    reply = read_plan({"steps": STEPS, "left_out": ["No mail."]})
    mended, _ = as_whole_plan(reply, Brief("A task", previous, is_mend=True), scope)
    revised, _ = as_whole_plan(reply, Brief("A task", previous, request="Draw the chart"), scope)
    assert (mended.left_out, revised.left_out) == (("No chart.", "No mail."), ("No mail.",))
    assert with_failed_steps_copied(previous, History(), scope, "Copied.").left_out == ("No chart.",)
