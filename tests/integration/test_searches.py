import json

import pytest

from runs.models import Run
from tests.support.helpers import plan, step
from tests.support.inline import codes, refusal, work
from tests.support.messages import Fail
from tests.support.thinker import finish, search_step, steer, thinker, thoughts

pytestmark = pytest.mark.usefixtures("sound_record")


@pytest.fixture
def model(claude):
    claude.otherwise = thinker
    return claude


@pytest.fixture
def held(operator, model):
    """A search that is held after its first level: A and B are kept, and C is cut."""
    run = operator.start(plan(search_step()))
    operator.act(run, "steps/1/hold", each_level=True)
    return run


def test_a_search_with_no_model_is_verified_and_can_be_browsed(operator):
    run = operator.execute(plan(step(1, "tree_search", problem={"kind": "game24", "numbers": [4, 9, 10, 13]})))
    assert (run["result"]["outcome"], run["result"]["verified"], run["usage"]["calls"]) == ("solved", True, 0)
    items = operator.call("GET", f"/runs/{run['id']}/steps/1/thoughts")["items"]
    assert [each["text"] for each in items if each["status"] == "best" and each["depth"]] == run["result"]["path"]
    assert operator.pages.get(f"/runs/{run['id']}").text.count("data-thought=") == len(items)
    assert operator.pages.get(f"/runs/{run['id']}/record").status_code == 200


def test_a_held_search_holds_no_worker_and_goes_on_without_paying_again(held, operator, model):
    assert (operator.run(held)["status"], Run.objects.get().lease_until, len(model.requests)) == ("running", None, 4)
    assert [thoughts(operator, held)[text]["status"] for text in "ABC"] == ["kept", "kept", "cut"]
    run = finish(operator, held)
    assert (run["result"]["answer"], run["result"]["verified"], run["steps"][0]["attempt"]) == ("AA", False, 1)
    assert len(model.requests) == run["usage"]["calls"] == 4 + 2 + 6
    batches = [event["data"]["batch"] for event in operator.events(held, "thought.recorded")]
    assert batches == list(range(len(batches)))


def test_a_pruned_branch_is_not_expanded(held, operator):
    steer(operator, held, "A", "prune")
    assert thoughts(operator, held)["A"]["status"] == "pruned"
    assert finish(operator, held)["result"]["path"] == ["B", "Answer: BA"]
    assert "AA" not in thoughts(operator, held)
    assert [(e["actor"], e["data"]["action"]) for e in operator.events(held, "thought.steered")] == [
        ("operator", "prune")
    ]


def test_revived_and_added_thoughts_are_expanded(held, operator):
    steer(operator, held, "C", "revive")
    operator.call("POST", f"/runs/{held}/steps/1/thoughts/0", {"action": "add", "text": "Z"})
    finish(operator, held)
    assert {"CA", "ZA"} <= thoughts(operator, held).keys()


def test_steering_is_replayed_at_the_same_point_through_a_second_hold(held, operator, model):
    steer(operator, held, "A", "prune")
    operator.act(held, "steps/1/hold", held=False)
    calls = len(model.requests)
    steer(operator, held, "BC", "accept")
    work()
    run = operator.run(held)
    assert (run["result"]["path"], run["result"]["verified"], len(model.requests)) == (
        ["B", "Answer: BC"],
        False,
        calls,
    )


def test_steering_that_cannot_apply_is_refused(held, operator, auditor):
    assert refusal(steer(operator, held, "A", "revive")) == (409, "wrong_state")
    assert refusal(steer(operator, held, "A", "add", text=" ")) == (422, "empty_thought")
    assert refusal(operator.request("POST", f"/runs/{held}/steps/1/thoughts/99", {"action": "pin"})) == (
        404,
        "not_found",
    )
    assert refusal(operator.post(held, "steps/7/hold", held=True)) == (404, "not_found")
    assert refusal(steer(auditor, held, "A", "prune")) == (403, "forbidden")
    finish(operator, held)
    assert refusal(steer(operator, held, "B", "pin")) == (409, "wrong_state")


def test_a_held_search_can_be_cancelled(held, operator):
    assert operator.act(held, "cancel")["steps"][0]["status"] == "cancelled"


def test_the_most_calls_are_shown_and_checked_against_the_budget(operator, model, policy):
    run = operator.submit(plan(search_step(max_depth=4, generate="sample")))
    assert "At most 42 model calls; likely about $0.0" in operator.pages.get(f"/runs/{run}").text
    policy("max_model_calls = 41")
    assert codes(operator.run(run)) == ["over_budget"]


@pytest.mark.parametrize(("good", "passed"), [("A", True), ("C", False)])
def test_testing_the_judge_warns_before_approval(good, passed, operator, model):
    run = operator.submit(plan(search_step(examples=[{"text": good, "good": True}, {"text": "B", "good": False}])))
    state = operator.act(run, "steps/1/judge", version=1)
    assert (state["status"], state["version"], state["usage"]["calls"]) == ("review", 1, 2)
    assert operator.events(run, "judge.tested")[0]["data"]["trial"]["passed"] is passed
    assert ("examples wrongly" in operator.pages.get(f"/runs/{run}").text) is not passed


def test_the_tree_mode_asks_the_planner_for_a_search(operator, model):
    model.will(plan(search_step()))
    run = operator.call("POST", "/runs", {"task": "Name a line", "mode": "tree"})["id"]
    work()
    assert "one `tree_search` step" in model.requests[0]["messages"][0]["content"]
    assert codes(operator.run(run)) == []


def test_offline_a_problem_in_free_text_says_that_it_needs_a_model(operator):
    run = operator.call("POST", "/runs", {"task": "Name a line", "mode": "tree"})["id"]
    work()
    assert codes(operator.run(run)) == ["needs_model"]


def test_a_search_with_no_model_can_be_held_after_its_first_level(operator):
    run = operator.start(plan(step(1, "tree_search", problem={"kind": "game24", "numbers": [4, 9, 10, 13]})))
    assert operator.act(run, "steps/1/hold", each_level=True)["status"] == "running"
    assert {each["depth"] for each in thoughts(operator, run).values()} == {0, 1}
    assert refusal(steer(operator, run, "4 + 9 = 13", "accept")) == (409, "wrong_state")
    assert operator.act(run, "steps/1/hold", held=False)["result"]["verified"]


def test_a_call_that_failed_stays_failed_on_replay(operator, model):
    model.otherwise = lambda request: Fail(400) if '["C"]' in request["messages"][0]["content"] else thinker(request)
    run = operator.start(plan(search_step()))
    operator.act(run, "steps/1/hold", each_level=True)
    before, model.otherwise = thoughts(operator, run)["C"], thinker
    assert (before["score"], "unscored" in operator.pages.get(f"/runs/{run}").text) == (None, True)
    assert finish(operator, run)["status"] == "succeeded"
    assert thoughts(operator, run)["C"] == before


MEETING = {"kind": "schedule", "days": ["Monday"], "meetings": [{"name": "Sync", "people": ["Alice"], "minutes": 30}]}


@pytest.mark.parametrize(("tool", "busy"), [("tree_search", "${steps.1}"), ("tree_search", [1]), ("tree_serch", [1])])
def test_a_schedule_that_fits_no_table_is_shown_as_it_is(tool, busy, operator):
    run = operator.submit(plan(step(1, "list_files"), step(2, tool, problem=MEETING | {"busy": busy})))
    page = operator.pages.get(f"/runs/{run}")
    assert (page.status_code, 'class="schedule"' in page.text) == (200, False)


@pytest.mark.parametrize(("owner", "found"), [("Alise", True), ("Alice", False), ("Bernard", False)])
def test_a_slip_in_a_name_does_not_make_someone_free(owner, found, operator):
    busy = {owner: [{"day": "Monday", "start": "09:00", "end": "12:00"}]}
    run = operator.submit(plan(step(1, "tree_search", problem=MEETING | {"busy": busy})))
    assert codes(operator.run(run)) == ["invalid_argument"] * found


@pytest.mark.parametrize(("given", "passed"), [({"threshold": 0.8}, False), ({"evaluate": "vote"}, True)])
def test_the_judge_is_tested_as_the_search_would_use_it(given, passed, operator, model):
    model.will(*['{"why": "It is first.", "choice": 1}'] * 3 * ("evaluate" in given))
    examples = [{"text": text, "good": text != "C"} for text in "ABC"]
    run = operator.submit(plan(search_step(examples=examples, **given)))
    operator.act(run, "steps/1/judge", version=1)
    assert operator.events(run, "judge.tested")[0]["data"]["trial"]["passed"] is passed


@pytest.mark.parametrize("text", ["Final answer: Lima", "## Answer: Lima", "It fits. **The answer:** Lima"])
def test_an_answer_is_read_as_models_write_it(text, operator, model):
    model.will(json.dumps({"thoughts": [text]}))
    assert operator.execute(plan(search_step(max_depth=1)))["result"]["answer"] == "Lima"
