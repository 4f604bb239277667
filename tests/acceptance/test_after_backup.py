"""What happened after a backup is neither repeated nor undone by restoring it."""

import re
from types import SimpleNamespace

import pytest

from tests.support.desk import READ
from tests.support.server import Api, Server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def lost(request, tmp_path_factory):
    """A server that was backed up, went on, and has been restored in place."""
    url = request.getfixturevalue("postgres").url if request.param == "postgresql" else None
    server = Server(tmp_path_factory.mktemp("lost"), DATABASE_URL=url)
    file = server.folder / "backup.zip"
    try:
        admin = server.start(workers=1).api()
        admin.submit(READ)
        server.command("backup", str(file))
        run = admin.submit(READ)
        server.stop()
        said = server.command("restore", str(file), "--replace").stdout
        yield SimpleNamespace(server=server.start(workers=1), api=admin, file=file, run=run, said=said)
    finally:
        server.stop()


def next_run(said):
    return int(re.search(r"The next run is number (\d+)", said)[1])


def test_a_program_that_waits_for_a_lost_run_is_not_given_another(lost):
    assert lost.api.submit(READ) == next_run(lost.said) > lost.run
    assert lost.api.request("GET", f"/runs/{lost.run}").status_code == 404


def test_a_new_machine_uses_no_number_again_that_the_old_one_or_an_earlier_restore_has_used(lost, new_server):
    used = lost.api.submit(READ)
    elsewhere = new_server(DATABASE_URL=None)
    said = elsewhere.command("restore", str(lost.file)).stdout
    assert "withdraw again whatever was withdrawn since" in said
    assert Api(elsewhere.start(workers=1), lost.api.token).submit(READ) == next_run(said) > used
