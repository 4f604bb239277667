"""One worker process with many runs."""

import threading

import pytest

from tests.support.helpers import plan, step, wait_for
from tests.support.messages import KEY, say

PLACES = 30


@pytest.fixture(scope="module")
def server(shared_server, model):
    return shared_server(workers=PLACES, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)


def test_runs_execute_together_up_to_the_limit_in_one_process_with_few_threads(server, gate):
    api = server.api()
    runs = [api.start(plan(gate.step(1, "count"))) for _ in range(PLACES + 3)]
    gate.until_called(1, times=PLACES)
    assert server.worker().num_threads() < PLACES / 2
    assert [api.statuses(run) for run in runs[PLACES - 1 :]] == [["running"], *[["pending"]] * 3]
    assert gate.calls(1) == PLACES
    gate.open()
    for run in runs:
        api.until(run, "succeeded")
    assert gate.calls(1) == len(runs)


def test_planners_whose_streams_have_stalled_hold_up_nobody_else(server, model):
    api, resumed = server.api(), threading.Event()
    model.will(*[say('{"steps": [', resumed, "]}")] * 12, plan(step(1, "wait", seconds=0)))
    try:
        stalled = [api.submit() for _ in range(12)]
        wait_for(lambda: len(model.requests) == 12, "every planner's call")
        api.until(api.submit(), "review")
        assert {api.run(run)["status"] for run in stalled} == {"planning"}
        for run in stalled:
            api.call("POST", f"/runs/{run}/cancel")
    finally:
        resumed.set()
