"""What users stored with each release opens whole, verifies and resumes. A migration must keep this green."""

import json
import tarfile
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.support.helpers import ROOT, wait_for
from tests.support.server import Api, Server

# With the newest first, each has the same place in both lists, and so pytest starts one server for it.
FILES = sorted((ROOT / "tests/fixtures").glob("stored-*.tar.gz"), reverse=True)
since_0_2_0 = pytest.mark.parametrize("kept", FILES[:-1], indirect=True, ids=lambda file: file.name)


@pytest.fixture(scope="module", params=FILES, ids=lambda file: file.name)
def kept(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    stored = json.loads((folder / "stored.json").read_text())
    if made_in := stored.get("made_in"):
        stored = json.loads(json.dumps(stored).replace(made_in, str(folder)))
    server = Server(folder).start()
    try:
        api, ids = Api(server, stored["token"]), {name: run["id"] for name, run in stored["runs"].items()}
        # Read before any test has resumed a run.
        opened = {
            "runs": {name: api.run(run) for name, run in ids.items()},
            "answers": {path: api.call("GET", path) for path in stored.get("answers", ())},
        }
        yield SimpleNamespace(server=server, api=api, ids=ids, stored=stored, opened=opened)
    finally:
        server.stop()


def without_additions(now, then):
    """Later versions may add fields, and may reword what they find in a plan."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: then[key] if key == "message" else without_additions(now.get(key), then[key]) for key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


def test_it_opens_whole(kept):
    for part, now in kept.opened.items():
        then = kept.stored.get(part, {})
        assert without_additions(now, then) == then


def test_every_waiting_run_resumes(kept):
    api, ids = kept.api, kept.ids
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
    assert kept.api.run(kept.ids["succeeded"])["outcome"] == "done"


def test_its_exports_verify(kept):
    for name in ("export.jsonl", *(file.name for file in kept.server.folder.glob("export-*.jsonl"))):
        assert "Verified" in kept.server.command("verify", name, "--key", "key.pem").stdout


def test_its_backup_restores(kept, new_server):
    assert "Its record verifies" in new_server().command("restore", str(kept.server.folder / "backup.zip")).stdout


def test_its_approvers_are_named_and_its_search_index_is_made_again(kept):
    assert kept.api.run(kept.ids["succeeded"])["approvals"]["approved_by"] == ["admin"]
    unindexed = "SELECT id FROM runs_event EXCEPT SELECT event_id FROM runs_eventmentions WHERE terms LIKE 'edition%'"
    wait_for(lambda: not kept.server.rows(unindexed), "the index")


@since_0_2_0
def test_its_applied_change_can_be_reverted(kept):
    api, workspace = kept.api, kept.server.workspace
    assert "async def " in (workspace / "src/tickets.py").read_text()
    revert = api.call("POST", f"/runs/{kept.ids['applied']}/revert", {})["id"]
    api.until(revert, "review")
    api.approve_preview(revert)
    api.until(revert, "succeeded")
    assert "async def " not in (workspace / "src/tickets.py").read_text()
    assert [(workspace / path).exists() for path in ("src/backlog.py", "reports/applied.md")] == [True, False]


@since_0_2_0
def test_its_loop_goes_on_with_the_list_that_waited(kept):
    kept.api.decide(kept.ids["loop"], 2, "confirm")
    kept.api.until(kept.ids["loop"], "succeeded")
    copies = (kept.server.workspace / "reports/docs").iterdir()
    assert sorted(file.name for file in copies) == ["deployment.md", "runbook.md"]


@since_0_2_0
def test_another_of_its_alternatives_can_be_chosen_and_applied(kept):
    api, run = kept.api, kept.ids["alternatives"]
    api.call("POST", f"/runs/{run}/alternatives/2/choose", {"version": 1})
    api.approve_preview(run)
    api.until(run, "succeeded")
    assert "def divisor" in (kept.server.workspace / "src/mean.py").read_text()


@since_0_2_0
def test_its_outside_agent_goes_on_under_the_grant_and_the_group_rule_of_its_project(kept):
    agent, member, outsider = (Api(kept.server, kept.stored["tokens"][who]) for who in ("agent", "member", "outsider"))
    run = f"/runs/{kept.ids['external']}"
    kept.server.command("project", "set", "shop", "--workspace", "shop")  # it has moved with the data folder
    assert outsider.request("GET", run).status_code == 404
    assert agent.request("POST", f"{run}/calls/departure/decision", {"decision": "allow"}).status_code == 403
    kept.api.request("POST", f"{run}/calls/departure/decision", {"decision": "allow"})  # an admin, but in no group
    assert agent.call("GET", f"{run}/calls/departure")["decision"] == "pending"
    member.call("POST", f"{run}/calls/departure/decision", {"decision": "allow"})
    assert agent.call("GET", f"{run}/calls/departure")["decision"] == "allow"

    granted = agent.call("POST", f"{run}/calls", {"key": "granted", "tool": "announce", "args": {"text": "Done"}})
    assert granted["decision"] == "allow"
    for key in ("departure", "granted"):
        agent.call("POST", f"{run}/calls/{key}/result", {"output": "ok"})
    assert agent.call("POST", f"{run}/finish", {})["status"] == "succeeded"


@since_0_2_0
def test_its_saved_plan_runs_and_its_standing_approval_holds_until_its_last_day(kept):
    api, approval = kept.api, kept.stored["standing_approval"]
    run = api.call("POST", f"/saved-plans/{kept.stored['saved_plan']}/runs", {})["id"]
    # A standing approval lasts for a year at the most. After that, the run must stop for a person.
    if datetime.now(UTC).date().isoformat() > approval["until"]:
        api.until(run, "review")
        api.approve_preview(run)
    api.until(run, "succeeded")
    assert (kept.server.workspace / "reports/saved.md").read_text().count("TODO: ") == 2
    revoked = api.call("POST", f"/standing-approvals/{approval['id']}/revoke", {})
    assert without_additions(revoked, approval) == approval | {"void": revoked["void"]}


@since_0_2_0
def test_its_schedule_keeps_its_past_and_its_times(kept):
    schedule = kept.api.call("GET", f"/schedules/{kept.stored['schedule']}")
    assert schedule["past_times"][-1]["run"] == kept.ids["scheduled"]
    times = map(datetime.fromisoformat, schedule["next_times"])
    assert {f"{time:%d %b %H:%M%z}" for time in times} == {"29 Feb 09:00+0100"}
