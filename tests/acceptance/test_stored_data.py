"""What users stored with each release opens whole, verifies and resumes. A migration must keep this green."""

import json
import tarfile
from types import SimpleNamespace

import pytest

from tests.support.helpers import ROOT, wait_for
from tests.support.server import Api, Server


@pytest.fixture(scope="module", params=sorted((ROOT / "tests/fixtures").glob("stored-*.tar.gz")), ids=lambda f: f.name)
def kept(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    stored = json.loads((folder / "stored.json").read_text())
    server = Server(folder).start()
    yield SimpleNamespace(server=server, api=Api(server, stored["token"]), runs=stored["runs"])
    server.stop()


def without_additions(now, then):
    """Later versions may add fields, and may reword what they find in a plan."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: then[key] if key == "message" else without_additions(now.get(key), then[key]) for key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def test_it_opens_whole_and_every_waiting_run_resumes(kept):
    api, ids = kept.api, {name: run["id"] for name, run in kept.runs.items()}
    assert without_additions({name: api.run(run) for name, run in ids.items()}, kept.runs) == kept.runs

    api.call("POST", f"/runs/{ids['paused']}/resume", {})
    for name in ("confirming", "paused"):
        api.decide(ids[name], 2, "confirm")
    api.approve(ids["planned"], 1)
    replan = api.run(ids["replanned"])["plan"]
    del replan["steps"][-1]["expect"]
    api.call("PUT", f"/runs/{ids['replanned']}/plan", {"version": 2, "plan": replan})
    api.approve(ids["replanned"], 3)
    api.call("POST", f"/runs/{ids['held']}/steps/1/hold", {"held": False, "each_level": False})
    for name in ("confirming", "paused", "planned", "replanned", "held"):
        api.until(ids[name], "succeeded")
    assert "ENDPOINT" in (kept.server.workspace / "reports/confirming.md").read_text()
    assert api.kinds(ids["replanned"]).count("step.started") == 3
    assert "Verified" in kept.server.command("verify", "--checkpoint", "checkpoint.jsonl").stdout


def test_a_run_that_had_done_everything_is_done(kept):
    assert kept.api.run(kept.runs["succeeded"]["id"])["outcome"] == "done"


def test_its_export_verifies(kept):
    assert "Verified" in kept.server.command("verify", "export.jsonl", "--key", "key.pem").stdout


def test_its_backup_restores(kept, new_server):
    assert "Its record verifies" in new_server().command("restore", str(kept.server.folder / "backup.zip")).stdout


def test_its_approvers_are_named_and_its_search_index_is_made_again(kept):
    assert kept.api.run(kept.runs["succeeded"]["id"])["approvals"]["approved_by"] == ["admin"]
    unindexed = "SELECT id FROM runs_event EXCEPT SELECT event_id FROM runs_eventmentions WHERE terms LIKE 'edition%'"
    wait_for(lambda: not kept.server.rows(unindexed), "the index")
