"""A steering action takes effect or is refused at the click, and a held search waits for a person."""

import asyncio
import threading
from itertools import pairwise

import pytest

from runs.models import Run
from runs.worker.context import Context
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import refusal, statuses, work, working
from tests.support.thinker import finish, search_step, steer, thinker, thoughts

pytestmark = pytest.mark.usefixtures("sound_record")
GAME = step(1, "tree_search", problem={"kind": "game24", "numbers": [4, 9, 10, 13]})
START = "Name a line"


@pytest.fixture
def model(claude):
    claude.otherwise = thinker
    return claude


def hold_at(level, operator, *steps):
    run = operator.start(plan(*steps or [search_step()]))
    operator.act(run, "steps/1/hold", each_level=True)
    for _ in range(level - 1):
        operator.act(run, "steps/1/hold", held=False)
    return run


def is_in_inbox(member, run):
    return f'id="waiting-{run}"' in member.pages.get("/").text


def test_steering_that_would_be_dropped_is_refused_and_the_search_stays_held(operator, model):
    run = hold_at(2, operator)
    steer(operator, run, "B", "prune")
    calls = len(model.requests)
    for named, action, says in [
        ("AA", "add", "Nothing can follow an answer"),
        ("B", "add", "Nothing can follow a pruned thought"),
        *(("BA", action, "lies in a pruned branch") for action in ("accept", "pin", "revive", "add")),
        ("A", "add", "only an answer can follow"),
    ]:
        response = steer(operator, run, named, action, text="More")
        assert response.status_code in (409, 422)
        assert says in response.json()["message"]
    work()
    assert (len(operator.events(run, "thought.steered")), len(model.requests)) == (1, calls)
    assert operator.call("GET", f"/runs/{run}/steps/1/thoughts")["held"]


def test_a_thoughts_panel_offers_only_what_would_work(operator, model):
    run = hold_at(2, operator)
    steer(operator, run, "B", "prune")

    def offered(named):
        page = operator.pages.get(f"/runs/{run}/steps/1/thoughts/{thoughts(operator, run)[named]['id']}").text
        return [action for action in ("pin", "prune", "revive", "accept", "add") if f'value="{action}"' in page]

    assert (offered(START), offered("AA"), offered("BA")) == (["add"], ["pin", "prune", "accept"], [])


@pytest.mark.parametrize(
    ("text", "says"), [("hello", "Write one step"), ("5 + 5 = 10", "It needs 5 and 5"), ("10 + 13 = 24", "makes 23")]
)
def test_a_thought_that_breaks_the_rules_is_refused_with_the_checkers_reason(text, says, operator):
    response = steer(operator, hold_at(1, operator, GAME), "4 + 9 = 13", "add", text=text)
    assert (response.status_code, says in response.json()["message"]) == (422, True)


def test_a_person_can_write_a_whole_line_while_the_search_is_held_and_accept_it(operator):
    run, line = hold_at(1, operator, GAME), ["13 - 9 = 4", "10 - 4 = 6", "6 * 4 = 24"]
    for parent, text in pairwise(line):
        assert steer(operator, run, parent, "add", text=text).status_code == 200
    assert steer(operator, run, line[-1], "accept").status_code == 200
    assert refusal(steer(operator, run, line[0], "prune")) == (409, "wrong_state")
    work()
    assert (operator.run(run)["result"]["path"], operator.run(run)["result"]["verified"]) == (line, True)


@pytest.mark.parametrize(
    ("own", "verdict", "answer", "says"),
    [("My A", "sure", "My A", "No answer was judged better"), ("My C", "unlikely", "AA", "Another answer came out")],
)
def test_ones_own_answer_is_drawn_at_once_and_judged_like_the_others(own, verdict, answer, says, operator, model):
    run = hold_at(2, operator)
    steer(operator, run, "A", "add", text=f"Answer: {own}")
    shown = thoughts(operator, run)[own]
    assert f"Answer: {own}" in operator.pages.get(f"/runs/{run}").text
    assert finish(operator, run)["result"]["answer"] == answer
    judged = thoughts(operator, run)[own]
    assert (judged["id"], judged["verdict"], says in judged["reason"]) == (shown["id"], verdict, True)
    assert "13 model calls, 1 more than planned" in operator.pages.get(f"/runs/{run}").text


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_a_command_that_comes_after_the_last_level_is_carried_out_or_refused(operator, model, monkeypatch):
    listen, gates, stopped = Context.steering, [threading.Event(), threading.Event()], []

    async def stop():
        stopped.append(gates[len(stopped)])
        await asyncio.to_thread(stopped[-1].wait)

    async def steering(context, point, *, level_end, is_last):
        """It stops before the search first listens at its end, and after it has heard nothing more."""
        if is_last and not stopped:
            await stop()
        steers = await listen(context, point, level_end=level_end, is_last=is_last)
        if is_last and not steers:
            await stop()
        return steers

    monkeypatch.setattr(Context, "steering", steering)
    run = operator.start(plan(search_step()))
    with working(*gates):
        wait_for(lambda: stopped)
        assert steer(operator, run, "C", "pin").status_code == 200
        gates[0].set()
        wait_for(lambda: len(stopped) == 2)
        assert refusal(steer(operator, run, "C", "prune")) == (409, "wrong_state")
        assert refusal(operator.post(run, "steps/1/hold", held=True)) == (409, "wrong_state")
    assert operator.run(run)["result"]["answer"] == "CA"


@pytest.mark.parametrize("setting", ["held", "each_level"])
def test_a_held_search_waits_in_the_inbox_and_its_run_says_so(setting, operator, model):
    run = operator.start(plan(search_step()))
    operator.call("POST", f"/runs/{run}/steps/1/hold", {setting: True})
    assert not is_in_inbox(operator, run)
    work()
    assert is_in_inbox(operator, run)
    for page in ("/", "/runs", f"/runs/{run}"):
        text = operator.pages.get(page).text
        assert ("Search held" in text, 'class="badge accent">Running' in text) == (True, False), page
    operator.call("POST", f"/runs/{run}/steps/1/hold", {"held": False})
    assert not is_in_inbox(operator, run)


def test_pausing_stops_a_held_search_and_resuming_finds_it_as_it_was(operator, model):
    run = hold_at(1, operator)
    steer(operator, run, "A", "prune")
    assert statuses(operator.act(run, "pause")) == ["waiting", "pending"]
    assert "Resume it" in steer(operator, run, "B", "pin").json()["message"]
    assert statuses(operator.act(run, "resume")) == ["running", "running"]
    assert (is_in_inbox(operator, run), len(model.requests), Run.objects.get().lease_until) == (True, 4, None)
    assert finish(operator, run)["result"]["answer"] == "BA"


def test_a_search_that_is_let_go_while_its_run_is_paused_does_not_go_on(operator, model):
    run = hold_at(1, operator)
    operator.call("POST", f"/runs/{run}/pause", {})
    assert (statuses(finish(operator, run)), len(model.requests)) == (["waiting", "pending"], 4)
    assert operator.act(run, "resume")["result"]["answer"] == "AA"


@pytest.mark.parametrize("level", [1, 2], ids=["waiting", "taken up"])
def test_a_prune_does_not_fall_on_another_problems_thought(level, operator, model):
    run = hold_at(1, operator)
    steer(operator, run, "A", "prune")
    for _ in range(level - 1):
        operator.act(run, "steps/1/hold", held=False)
    operator.act(run, "pause")
    other = step(1, "tree_search", problem={"kind": "text", "statement": "Name another"}, max_depth=2)
    assert operator.edit(run, plan(other)).status_code == 200
    assert "data-thought=" not in operator.pages.get(f"/runs/{run}").text
    operator.approve(run)
    assert {text: each["status"] for text, each in thoughts(operator, run).items() if each["depth"]} == {
        "A": "kept",
        "B": "kept",
        "C": "cut",
    }
    assert finish(operator, run)["result"]["answer"] == "AA"


def test_a_prune_does_not_outlast_a_change_of_the_searchs_material(operator, model):
    def writes_another_first_thought(request):
        reply = thinker(request)
        reply.parts[0] = reply.parts[0].replace('"A"', '"XA"')
        return reply

    reads = [step(n, "read_file", path=path) for n, path in ((2, "README.md"), (3, "src/llm.py"))]
    run = hold_at(1, operator, search_step() | {"depends_on": [2]}, *reads)
    steer(operator, run, "A", "prune")
    operator.act(run, "pause")
    operator.edit(run, plan(search_step() | {"depends_on": [3]}, *reads))
    model.otherwise = writes_another_first_thought
    operator.approve(run)
    shown = thoughts(operator, run)
    assert ("A" in shown, shown["XA"]["status"]) == (False, "kept")
