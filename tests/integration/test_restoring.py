"""What becomes of the runs that were live in a backup."""

import zipfile
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone
from django_q.models import OrmQ

from runs.actions.leases import claim
from runs.actions.restoring import take_back
from runs.audit import traces
from runs.audit.backup.archive import Manifest
from runs.audit.backup.tables import snapshot
from runs.models import Attempt, Event, EventKind, Run
from runs.worker.jobs import execute
from runs.worker.reaper import reap
from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses, work, working
from tests.support.projects import serve_with
from tests.support.record import printed

pytestmark = pytest.mark.usefixtures("sound_record")
READ = step(1, "read_file", path="README.md")
COPY = step(2, "write_file", path="reports/a.md", content="${steps.1}")


def restore():
    OrmQ.objects.all().delete()  # no job is in a backup
    take_back(timezone.now(), next_run=1000)
    reap(set())
    work()


def test_side_effects_that_had_not_started_are_unknown_and_only_a_person_repeats_them(operator, probe):
    run = operator.start(plan(probe.step(1, "count"), probe.step(2, "hold", 1), probe.step(3, "count", 2)))
    restore()
    assert (statuses(operator.run(run)), operator.run(run)["paused"]) == (
        ["waiting", "unknown", "pending", "unknown"],
        True,
    )
    assert "restored from a backup" in operator.pages.get(f"/runs/{run}").text
    assert (statuses(operator.act(run, "resume")), probe.calls) == (["waiting", "unknown", "pending", "unknown"], [])
    operator.decide(run, 3, "retry")
    assert statuses(operator.decide(run, 1, "done")) == ["succeeded"] * 4
    assert probe.calls == ["2", "3"]


@pytest.mark.parametrize("was_confirmed", [False, True])
def test_a_confirmation_from_before_the_backup_is_asked_for_again(operator, home, was_confirmed):
    run = operator.execute(plan(READ, COPY))["id"]
    if was_confirmed:
        operator.call("POST", f"/runs/{run}/steps/2/decision", {"attempt": 1, "decision": "confirm"})
    restore()
    assert refusal(operator.post(run, "steps/2/decision", attempt=1, decision="confirm")) == (409, "stale_attempt")
    operator.decide(run, 2, "retry", attempt=2)
    assert statuses(operator.act(run, "resume")) == ["waiting", "succeeded", "waiting"]
    assert not (home.workspace / "reports/a.md").exists()
    assert operator.decide(run, 2, "confirm", attempt=3)["status"] == "succeeded"


def test_a_write_that_was_done_after_the_backup_is_no_drift(operator, home):
    write, append = (
        step(n, "write_file", *range(1, n), path="reports/a.md", content="a", mode="append") for n in (1, 2)
    )
    run = operator.start(plan(write, append | {"args": append["args"] | {"content": "b"}}))
    (home.workspace / "reports").mkdir(exist_ok=True)
    (home.workspace / "reports/a.md").write_text("a")
    restore()
    operator.decide(run, 1, "done")
    operator.decide(run, 2, "retry")
    assert operator.act(run, "resume")["status"] == "succeeded"
    assert (home.workspace / "reports/a.md").read_text() == "ab"


def test_a_review_gets_its_time_again_and_a_warning(operator):
    run = operator.submit(plan(READ))
    Run.objects.update(expires_at=timezone.now() - timedelta(days=9))
    restore()
    assert "may have been approved and carried out since" in operator.pages.get(f"/runs/{run}").text
    assert operator.approve(run)["status"] == "succeeded"


def test_planning_starts_again_though_its_worker_held_the_run(operator):
    run = operator.call("POST", "/runs", {"task": "Summarise README.md"})["id"]
    claim(run, to_plan=True)
    restore()
    assert operator.run(run)["status"] == "review"
    assert "may have been approved" in operator.pages.get(f"/runs/{run}").text


def test_a_replan_that_was_under_way_waits_for_a_person_whatever_the_policy(operator, probe, claude, policy):
    policy('replans = "auto_if_read_only"')
    claude.will(plan(READ))
    run = operator.start(plan(probe.unmet(1, "hold")))
    execute(run)
    assert operator.run(run)["status"] == "planning"
    restore()
    assert operator.run(run)["status"] == "review"


def test_a_restored_run_still_shows_after_retention(operator, monkeypatch):
    monkeypatch.setattr(traces, "scrub", list)
    run = operator.start(plan(READ, COPY))
    restore()
    operator.decide(run, 2, "done")
    assert operator.act(run, "resume")["status"] == "succeeded"
    printed("forget", "--older-than", 0)
    assert Attempt.objects.get(side_effect=True).resolved.args == {}
    assert operator.pages.get(f"/runs/{run}").status_code == 200


def test_forget_names_the_copies_that_a_restore_left(home):
    (home.data / "replaced-20260101").mkdir()
    assert "replaced-20260101 is an earlier copy" in printed("forget", "--older-than", 0)


def test_ended_runs_are_left_alone_and_the_system_chain_names_the_others(operator):
    ended, live = operator.execute(plan(READ))["id"], operator.start(plan(READ))
    restore()
    assert [operator.kinds(run, "run.restored") for run in (ended, live)] == [[], ["run.restored"]]
    assert Event.objects.get(kind=EventKind.RECORD_RESTORED).fields["data"]["runs"] == [live]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("workspace/b.zip", "in the workspace"),
        ("policy.toml", "not a backup"),
        ("keys", "a folder"),
        ("no/b", "No such"),
    ],
)
def test_a_backup_is_not_written_where_it_would_do_harm(home, name, said):
    with pytest.raises(CommandError, match=said):
        printed("backup", home.data / name)


def test_a_backup_is_not_written_into_a_workspace_that_only_serve_was_told_of(home, settings, tmp_path):
    serve_with(workspace=tmp_path / "project")
    settings.AGENTUI = home
    with pytest.raises(CommandError, match="in the workspace"):
        printed("backup", tmp_path / "project/b.zip")


def test_a_backup_replaces_only_one_of_the_same_database(transactional_db, operator, tmp_path):
    file = tmp_path / "b.zip"
    for _ in range(2):
        assert "Runs: 0." in printed("backup", file)
    with zipfile.ZipFile(file, "w") as other:
        other.writestr("backup.json", Manifest(at=timezone.now(), migrations=[], record="0" * 64).model_dump_json())
    with pytest.raises(CommandError, match="a backup of another database"):
        printed("backup", file)


def test_a_backup_sees_one_moment_and_holds_up_no_run(transactional_db, operator):
    run = operator.start(plan(READ))
    with snapshot():
        before = Event.objects.count()
        with working():
            pass
        assert Event.objects.count() == before
    assert operator.run(run)["status"] == "succeeded"
