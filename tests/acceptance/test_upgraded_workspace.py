"""Which workspace the runs of version 0.1.0 get. That version did not record one."""

import json
import tarfile

import pytest

from tests.support.helpers import ROOT
from tests.support.server import Api


@pytest.fixture
def upgrade(new_server):
    """Serves the stored data folder with these flags, after a command without them has migrated it."""

    def serve(last_served, *flags):
        server = new_server()
        with tarfile.open(ROOT / "tests/fixtures/stored-0.1.0.tar.gz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(server.folder)
        if last_served:
            (server.data / "served-workspace").write_text(str(last_served))
        server.command("key")
        server.start("--only", "web", *flags)
        assert not (server.data / "served-workspace").exists()
        stored = json.loads((server.folder / "stored.json").read_text())
        return server, Api(server, stored["token"]).run(stored["runs"]["planned"]["id"])

    return serve


def test_they_get_the_workspace_that_was_last_served(upgrade, tmp_path):
    _, run = upgrade(tmp_path)
    assert (run["workspace"], bool(run["workspace_notice"])) == (str(tmp_path), True)


def test_they_keep_the_sample_workspace_of_a_data_folder_that_has_moved(upgrade, tmp_path):
    server, run = upgrade(tmp_path / "old-data/workspace")
    assert (run["workspace"], run["workspace_notice"]) == (str(server.workspace), None)


def test_with_no_note_of_the_last_one_they_get_the_workspace_that_is_served_next(upgrade, tmp_path):
    _, run = upgrade(None, "--workspace", str(tmp_path))
    assert (run["workspace"], run["workspace_notice"]) == (str(tmp_path), None)
