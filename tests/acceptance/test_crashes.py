from datetime import datetime, timedelta

import pytest

from tests.acceptance.crash.changes import ManyFiles
from tests.support.helpers import plan, step, wait_for
from tests.support.server import wait_until_gone

LEASE = 3


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server(workers=8, AGENTUI_LEASE_SECONDS=LEASE)


@pytest.fixture(scope="module")
def api(server):
    return server.api()


def statuses(run):
    return [each["status"] for each in run["steps"]]


@pytest.mark.parametrize("victim", ["worker", "cluster", "web", "reaper"])
def test_a_killed_process_is_replaced_and_work_goes_on(server, api, victim):
    process = server.worker() if victim == "worker" else server.leader(victim)
    family = [process, *process.children()]
    process.kill()
    wait_until_gone(*family)
    run = api.submit(task="What is in src/config.py?")
    api.until(run, "review")
    # A long wait holds no worker, so it ends only if the reaper wakes it.
    edit = {"version": 1, "plan": plan(step(1, "wait", seconds=3.5 if victim == "reaper" else 0))}
    api.call("PUT", f"/runs/{run}/plan", edit)
    api.call("POST", f"/runs/{run}/approve", {"version": 2})
    assert statuses(api.until(run, "succeeded")) == ["succeeded"]


@pytest.mark.parametrize("victim", ["sentinel", "monitor", "pusher"])
def test_killing_a_process_that_holds_no_run_disturbs_none(server, api, gate, victim):
    run = api.start(plan(gate.step(1, "count"), gate.step(2, "hold"), gate.step(3, "count", 1, 2, held=False)))
    gate.until_called(1)
    gate.until_called(2)
    sentinel = server.leader("cluster")
    worker, monitor, pusher = sorted(sentinel.children(), key=lambda process: (process.create_time(), process.pid))
    {"sentinel": sentinel, "monitor": monitor, "pusher": pusher}[victim].kill()
    wait_until_gone(sentinel, monitor, pusher)
    api.until(api.start(plan(step(1, "wait", seconds=0))), "succeeded")  # while the old worker is still busy
    gate.open()
    api.until(run, "succeeded")
    assert [gate.calls(1), gate.calls(2), gate.calls(3)] == [1, 1, 1]
    assert "run.recovered" not in api.kinds(run)
    wait_until_gone(worker)


def test_promise_4_a_side_effect_cut_off_by_a_crash_is_not_repeated_until_a_person_says_retry(server, api, gate):
    run = api.start(plan(gate.step(1, "count"), gate.step(2, "count", 1, held=False)))
    gate.until_called(1)
    server.worker().kill()
    assert statuses(api.until(run, "waiting")) == ["unknown", "pending"]
    gate.open()
    api.until(api.start(plan(step(1, "wait", seconds=0))), "succeeded")  # every earlier job has had its turn
    assert [gate.calls(1), gate.calls(2)] == [1, 0]
    api.decide(run, 1, "retry")
    api.until(run, "succeeded")
    assert [gate.calls(1), gate.calls(2)] == [2, 1]


def test_promise_5_finished_steps_are_kept_and_an_interrupted_read_runs_again(server, api, gate):
    run = api.start(
        plan(gate.step(1, "count", held=False), gate.step(2, "hold", 1, held=False), gate.step(3, "hold", 2))
    )
    gate.until_called(3)
    finished = api.run(run)["steps"][:2]
    server.worker().kill()
    gate.until_called(3, times=2)
    gate.open()
    assert api.until(run, "succeeded")["steps"][:2] == finished
    assert [gate.calls(1), gate.calls(2), gate.calls(3)] == [1, 1, 2]
    assert "Verified" in server.command("verify").stdout


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_change_set_that_a_crash_cuts_in_two_is_completed_with_no_person(server, api, is_cancelled):
    files = ManyFiles(server.workspace, f"cancelled-{is_cancelled}")
    run = api.call("POST", "/runs", {"task": "A task", "plan": plan(*files.steps()), "preview": True})["id"]
    preview = api.until(run, "review")["preview"]
    with files.held_up(folder=2) as is_reached:
        api.call("POST", f"/runs/{run}/approve", {"version": 1, "preview": preview["hash"]})
        wait_for(is_reached, "the apply to reach the third folder")
        (worker := server.worker()).kill()
        wait_until_gone(worker)
        assert files.applied() == "part"
        if is_cancelled:
            api.call("POST", f"/runs/{run}/cancel", {})
    wait_for(lambda: "changes.applied" in api.kinds(run), "the rest to be applied")
    ended = api.until(run, "cancelled" if is_cancelled else "succeeded")
    assert (files.applied(), ended["changes"]) == ("all", preview["changes"])
    assert {"run.waiting", "run.paused", "step.unknown"}.isdisjoint(api.kinds(run))
    assert "run.recovered" in api.kinds(run)


def test_a_frozen_worker_is_ended_and_its_run_recovers(server, api, gate):
    run = api.start(plan(gate.step(1, "hold")))
    gate.until_called(1)
    worker = server.worker()
    worker.suspend()
    gate.open()
    wait_until_gone(worker)
    api.until(run, "succeeded")
    assert gate.calls(1) == 2
    assert "run.recovered" in api.kinds(run)


def test_promise_4_a_side_effect_that_outlasts_the_lease_is_called_once(shared_server, gate):
    server = shared_server(workers=2, AGENTUI_LEASE_SECONDS=LEASE)
    api = server.api()
    write = step(3, "write_file", path="reports/a.md", content="${steps.2}")
    run = api.start(plan(gate.step(1, "count"), gate.step(2, "hold", held=False), write))
    gate.until_called(1)
    first = lease_end(server)
    wait_for(lambda: lease_end(server) > first + timedelta(seconds=LEASE), "the first lease to be long over")
    api.decide(run, 3, "confirm")
    wait_for(lambda: statuses(api.run(run)) == ["running", "succeeded", "succeeded"], "the write")
    gate.open()
    api.until(run, "succeeded")
    assert gate.calls(1) == 1
    assert "run.recovered" not in api.kinds(run)


def lease_end(server):
    return datetime.fromisoformat(str(server.rows("SELECT lease_until FROM runs_run")[0][0]))
