"""Content that was removed after a backup stays removed when that backup is restored."""

from types import SimpleNamespace

import pytest

from tests.support.audit import READ

LEAK = "hunter2-leaked-value"


@pytest.fixture(scope="module")
def restored(shared_server):
    server = shared_server(workers=1, DATABASE_URL=None)
    admin, file = server.api(), server.folder / "backup.zip"
    ended, live, other = (admin.submit(READ, task) for task in (f"Use {LEAK}", f"Try {LEAK}", "An ordinary task"))
    admin.call("POST", f"/runs/{ended}/cancel", {})
    server.command("backup", str(file))
    admin.approve(live, 1)
    admin.until(live, "succeeded")
    server.stop()
    server.command("forget", "--value", input=LEAK)
    said = server.command("restore", str(file), "--replace").stdout
    stored = b"".join(path.read_bytes() for path in server.data.glob("agentui.sqlite3*"))
    server.start(workers=1)
    runs = [admin.run(run) for run in (ended, live, other)]
    return SimpleNamespace(server=server, said=said, stored=stored, runs=runs, live=live)


def test_a_forgotten_value_does_not_come_back(restored):
    tasks = [run["task"] for run in restored.runs]
    assert tasks == ["Use [content removed]", "Try [content removed]", "An ordinary task"]
    assert (b"An ordinary task" in restored.stored, LEAK.encode() in restored.stored) == (True, False)
    assert "removed again from 2 records" in restored.said
    restored.server.command("verify")


def test_a_run_that_has_since_ended_and_lost_content_cannot_be_approved_again(restored):
    assert [run["status"] for run in restored.runs] == ["cancelled", "cancelled", "review"]
    assert f"Run {restored.live} is cancelled" in restored.said
