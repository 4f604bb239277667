"""What happened after a backup is neither repeated nor undone by restoring it."""

import re
from types import SimpleNamespace

import pytest

from tests.support.audit import READ
from tests.support.server import Api


@pytest.fixture(scope="module")
def lost(shared_server):
    """A server that was backed up, went on, and has been restored in place."""
    server = shared_server(workers=1, DATABASE_URL=None)
    admin, file = server.api(), server.folder / "backup.zip"
    server.command("backup", str(file))
    run = admin.submit(READ)
    server.command("user", "admin", "--role", "requester")
    server.stop()
    said = server.command("restore", str(file), "--replace").stdout
    server.start(workers=1)
    return SimpleNamespace(api=admin, file=file, run=run, said=said, first_run=admin.submit(READ))


def next_run(said):
    return int(re.search(r"The next run is number (\d+)", said)[1])


def test_a_program_that_waits_for_a_lost_run_is_not_given_another(lost):
    assert lost.first_run == next_run(lost.said) == lost.run + 1
    assert lost.api.request("GET", f"/runs/{lost.run}").status_code == 404


def test_a_role_that_was_taken_away_after_the_backup_stays_away(lost):
    assert "admin keeps the requester role." in lost.said
    assert lost.api.request("POST", f"/runs/{lost.first_run}/approve", {"version": 1}).status_code == 403


def test_a_new_machine_uses_no_number_that_the_old_one_or_an_earlier_restore_has_used(lost, new_server, postgres):
    elsewhere = new_server(DATABASE_URL=postgres.url)
    said = elsewhere.command("restore", str(lost.file)).stdout
    assert "withdraw again whatever was withdrawn since" in said
    assert Api(elsewhere.start(workers=1), lost.api.token).submit(READ) == next_run(said) > lost.first_run
