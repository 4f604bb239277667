"""A limit on the size of files stands in for a full disk: a write beyond it fails, and reads go on."""

from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.support.helpers import plan, step, wait_for
from tests.support.postgres import sqlite_only
from tests.support.server import wait_until_gone

pytestmark = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")
NO_ROOM = 1_000  # less than a page of the database, but the tally fits


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server(workers=2, AGENTUI_LEASE_SECONDS=3)


@pytest.fixture(scope="module")
def api(server):
    return server.api()


@contextmanager
def full_disk(server, room=NO_ROOM):
    def had_limit(size):
        """Sets it too. Asked until true, because a process that is forked meanwhile inherits the old one."""
        changed = False
        for process in (psutil.Process(server.process.pid), *server.descendants()):
            with suppress(psutil.NoSuchProcess):
                changed |= process.rlimit(psutil.RLIMIT_FSIZE)[0] != size
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))
        return not changed

    try:
        wait_for(lambda: had_limit(room))
        yield
    finally:
        wait_for(lambda: had_limit(psutil.RLIM_INFINITY))


def until_lease_is_long_over(server, run):
    [(end,)] = server.rows("SELECT lease_until FROM runs_run WHERE id = ?", run)
    wait_for(lambda: datetime.now(UTC) > datetime.fromisoformat(end).replace(tzinfo=UTC) + timedelta(seconds=1))


@sqlite_only
def test_a_refusal_names_the_cause_and_changes_nothing(server, api, gate):
    run = api.submit(plan(gate.step(1, "count", held=False)))
    with full_disk(server):
        for path, body in (("/runs", {"task": "Another"}), (f"/runs/{run}/approve", {"version": 1})):
            response = api.request("POST", path, body)
            assert (response.status_code, response.json()["code"]) == (507, "disk_full")
            assert "disk" in response.json()["message"]
        assert [(each["id"], each["status"]) for each in api.call("GET", "/runs?limit=1")["items"]] == [(run, "review")]
    assert gate.calls(1) == 0
    api.approve(run, 1)
    api.until(run, "succeeded")
    assert gate.calls(1) == 1


@sqlite_only
def test_promise_4_nothing_starts_unrecorded_and_an_outcome_waits_for_room(server, api, gate):
    run = api.start(plan(gate.step(1, "count"), gate.step(2, "count", 1, held=False)))
    gate.until_called(1)
    with full_disk(server):
        gate.open()
        until_lease_is_long_over(server, run)
        assert api.statuses(run) == ["running", "pending"]
        assert gate.calls(2) == 0
    # The reaper may give the run away first. The outcome is then kept as a late one, for the person who settles it.
    wait_for(lambda: {"step.succeeded", "step.late"} & set(api.kinds(run)), "the outcome to be recorded")
    if "step.late" in api.kinds(run):
        assert api.last(run, "step.late")["outcome"] == "succeeded"
        api.decide(run, 1, "done")
    api.until(run, "succeeded")
    assert [gate.calls(1), gate.calls(2)] == [1, 1]


@sqlite_only
def test_a_file_is_not_changed_until_there_is_room_to_keep_its_bytes(server, api):
    room = 6_000_000  # enough for events, but not for this file's bytes
    old, folder = "An old line.".ljust(999) + "\n", server.workspace / "reports/full"
    folder.mkdir(parents=True)
    (file := folder / "long.md").write_text(old := old * (room // len(old) + 1))
    with full_disk(server, room):
        run = api.start(plan(step(1, "write_file", path="reports/full/long.md", content="New\n", mode="append")))
        wait_for(lambda: f"Run {run} cannot be written" in server.log, "the worker to find no room")
        assert (list(folder.iterdir()), file.read_text() == old) == ([file], True)
    api.until(run, "succeeded")
    assert file.read_text() == old + "New\n"


@sqlite_only
def test_a_worker_that_dies_while_the_disk_is_full_is_replaced(server, api, gate):
    run = api.start(plan(gate.step(1, "hold"), gate.step(2, "count", 1, held=False)))
    gate.until_called(1)
    with full_disk(server):
        sentinel = server.leader("cluster")
        family = [sentinel, *sentinel.children()]
        server.worker().kill()
        wait_until_gone(*family)
        gate.open()
        until_lease_is_long_over(server, run)
        assert [gate.calls(1), gate.calls(2)] == [1, 0]
    api.until(run, "succeeded")
    assert [gate.calls(1), gate.calls(2)] == [2, 1]
    assert "Verified" in server.command("verify").stdout
