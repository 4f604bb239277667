"""The limits on unfinished runs and on a day's spending, under many requests at once and on both databases."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.helpers import plan, step, wait_for
from tests.support.messages import KEY, say

MOST_RUNS, BUDGET_USD = 12, 1
ASKING = plan(step(1, "agent", goal="Answer"))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, shared_server, model):
    server = shared_server(
        workers=MOST_RUNS,
        DATABASE_URL=request.getfixturevalue("postgres").url if request.param == "postgres" else None,
        ANTHROPIC_API_KEY=KEY,
        ANTHROPIC_BASE_URL=model.url,
        AGENTUI_MAX_UNFINISHED_RUNS=MOST_RUNS,
        AGENTUI_DAILY_BUDGET_USD=BUDGET_USD,
    )
    yield server
    server.stop()
    assert "Traceback" not in server.log


def at_once(action, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(action, items))


def submit_command(server, api):
    server.environ["AGENTUI_TOKEN"] = api.token
    done = server.command("submit", "A task", check=False)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_neither_limit_is_passed_by_many_at_once(server, model):
    api, may_answer = server.api(), threading.Event()
    model.reset()
    # Each call costs nearly its worst case, $0.08, and there is room for only some of the runs' two calls.
    model.otherwise = lambda request: say(may_answer, "Done", output_tokens=request["max_tokens"])
    twice = plan(*ASKING["steps"], step(2, "agent", goal="Answer again"))

    answers = at_once(lambda _: api.request("POST", "/runs", {"task": "A task", "plan": twice}), range(3 * MOST_RUNS))
    assert sorted(answer.status_code for answer in answers) == [201] * MOST_RUNS + [429] * 2 * MOST_RUNS
    assert "You have 12 unfinished runs, and one person may have 12" in submit_command(server, api)

    runs = [answer.json()["id"] for answer in answers if answer.is_success]
    at_once(lambda run: api.approve(run, 1), runs)
    waiting = "SELECT 1 FROM runs_progress WHERE text LIKE ?"
    wait_for(lambda: server.rows(waiting, "%reserved for other calls%"), "a call to wait for room")
    assert server.rows("SELECT SUM(cost) FROM runs_call")[0][0] <= BUDGET_USD * 1_000_000
    may_answer.set()
    wait_for(lambda: not server.rows("SELECT 1 FROM runs_run WHERE status = 'running'"), "the runs to end or pause")

    assert len(model.requests) == 12  # at $0.082 each, one more would pass the budget
    assert server.rows("SELECT spent, reserved FROM runs_dailyspend") == [(12 * 82_000, 0)]
    states = [api.run(run) for run in runs]
    assert {(each["status"], each["paused"], each["version"]) for each in states} <= {
        ("succeeded", False, 1),
        ("waiting", True, 1),
    }
    api.call("POST", f"/runs/{next(each['id'] for each in states if each['paused'])}/cancel", {})
    assert "The budget starts again at 00:00 UTC" in submit_command(server, api)
