"""Schedules, with two real workers on PostgreSQL."""

import signal
from contextlib import suppress

import psutil
import psycopg
import pytest

from tests.support.helpers import plan, step, wait_for
from tests.support.recurring import TOMORROW
from tests.support.server import wait_until_gone

SCHEDULES = 8


@pytest.mark.slow
def test_with_two_workers_and_kills_around_the_due_time_each_time_fires_once(shared_server, postgres, gate):
    first = shared_server(4, DATABASE_URL=postgres.url)
    second = shared_server(4, "--only", "worker", DATABASE_URL=postgres.url, AGENTUI_DATA=first.data)
    api, counting = first.api(), step(1, "count", tally=str(gate.folder / "tally"), note="step ${inputs.number}")
    document = {"name": "Count", "inputs": [{"name": "number", "type": "integer"}], "plan": plan(counting)}
    saved = api.call("POST", "/saved-plans", document)["id"]
    for number in range(SCHEDULES):
        inputs = {"inputs": {"number": number}}
        api.call("POST", f"/saved-plans/{saved}/standing-approvals", inputs | {"version": 1, "until": TOMORROW})
        api.call("POST", "/schedules", inputs | {"saved_plan": saved, "cron": "0 0 29 2 *", "zone": "UTC"})

    def count(rows):
        return first.rows(f"SELECT count(*) FROM {rows}")[0][0]

    def kill_reaper(server):
        reaper = server.leader("reaper")
        with suppress(psutil.NoSuchProcess):
            reaper.send_signal(signal.SIGKILL)
        wait_until_gone(reaper)

    def come(kills):
        """Bring each schedule's time, and kill each server's reaper once so many have fired."""
        before = count("runs_firing")
        with psycopg.connect(postgres.url) as database:
            database.execute("UPDATE runs_schedule SET next_at = now() + interval '1 s'")
        for server, fired in kills.items():
            wait_for(lambda fired=fired: count("runs_firing") >= before + fired, "a time to fire")
            kill_reaper(server)
        wait_for(lambda: count("runs_run WHERE status = 'succeeded'") >= before + SCHEDULES, "the runs to succeed")

    come({first: 1, second: SCHEDULES // 2})
    come({first: 0, second: 0})  # so that no worker runs when the time comes
    assert (count("runs_run"), count("runs_firing")) == (2 * SCHEDULES, 2 * SCHEDULES)
    assert [gate.calls(number) for number in range(SCHEDULES)] == [2] * SCHEDULES
    assert "Verified" in first.command("verify").stdout
    assert "Traceback" not in first.log + second.log
