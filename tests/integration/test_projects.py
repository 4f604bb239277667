"""A run belongs to a project, and waits while that project has another workspace than the run."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from django.utils import timezone
from django_q.models import OrmQ

from runs import projects
from runs.actions.recounting import recount_blocked
from runs.models import Event, EventKind, Project, Run
from runs.worker.planner import Planner
from runs.worker.reaper import reap
from tests.support.helpers import plan, step
from tests.support.inline import codes, refusal, statuses, work
from tests.support.projects import serve_with
from tests.support.servers import PROBE

pytestmark = pytest.mark.usefixtures("sound_record")

WRITING = plan(step(1, "write_file", path="reports/a.md", content="New text\n"))
CONFIRMING = plan(
    step(1, "read_file", path="src/llm.py"), step(2, "write_file", path="reports/a.md", content="${steps.1}")
)
REFUSED = (409, "other_workspace")


@pytest.fixture
def other(tmp_path):
    """A second workspace, whose one file is where the plans here write."""
    (tmp_path / "other/reports").mkdir(parents=True)
    (tmp_path / "other/reports/a.md").write_text("Private to the other folder\n")
    yield tmp_path / "other"
    assert [path.read_text() for path in (tmp_path / "other").rglob("*.md")] == ["Private to the other folder\n"]


def reap_and_work():
    reap(set())
    work()


def assert_stays_still():
    work()
    events = Event.objects.count()
    reap(set())
    assert (OrmQ.objects.count(), Event.objects.count()) == (0, events)


def test_a_run_records_and_shows_its_workspace(operator, home):
    run = operator.submit(WRITING)
    shown, [submitted] = operator.run(run), operator.events(run, "run.submitted")
    assert (shown["project"], shown["workspace"], shown["workspace_notice"]) == ("default", str(home.workspace), None)
    assert submitted["data"]["project"] == {"name": "default", "workspace": str(home.workspace)}
    assert str(home.workspace) in operator.pages.get(f"/runs/{run}").text


def test_a_plan_under_review_cannot_be_approved_or_changed_in_another_workspace(operator, home, other):
    run = operator.submit(WRITING)
    serve_with(workspace=other)
    assert refusal(operator.post(run, "approve", version=1)) == REFUSED
    assert refusal(operator.post(run, "revise", version=1, comment="Shorter")) == REFUSED
    assert refusal(operator.edit(run, CONFIRMING)) == REFUSED
    assert operator.pages.get(f"/runs/{run}/steps/1/files?field=args.path").status_code == 409
    assert operator.kinds(run) == ["run.submitted", "plan.proposed"]

    serve_with(workspace=home.workspace)
    assert statuses(operator.approve(run)) == ["succeeded", "succeeded"]
    assert (home.workspace / "reports/a.md").read_text() == "New text\n"


def test_the_page_the_api_and_the_inbox_say_why_and_show_nothing_of_the_other_folder(operator, home, other):
    run, planning = operator.submit(CONFIRMING), operator.call("POST", "/runs", {"task": "Explain src/llm.py"})["id"]
    writing, before = operator.submit(WRITING), operator.run(run)
    serve_with(workspace=other)
    recount_blocked()

    now = operator.run(run)
    notice = now["workspace_notice"]
    assert f"workspace {home.workspace}, but the server now works in {other}." in notice
    assert now == before | {"workspace_notice": notice}
    assert Run.objects.get(pk=run).version.blocked == 0
    for each in (run, planning, writing):
        page = operator.pages.get(f"/runs/{each}").text
        assert (notice in page, "Private to" in page, "is writing a plan" in page) == (True, False, False)
    assert operator.pages.get(f"/runs/{writing}/steps/1/diff").status_code == 404
    assert operator.pages.get("/").text.split('id="recent"')[0].count("Waits for its workspace") == 3


def test_a_run_that_waits_for_its_workspace_can_be_rejected_or_cancelled(operator, other):
    rejected, cancelled, asking = operator.submit(WRITING), operator.submit(WRITING), operator.execute(CONFIRMING)["id"]
    serve_with(workspace=other)
    ended = [
        operator.act(rejected, "reject", version=1),
        operator.act(cancelled, "cancel"),
        operator.decide(asking, 2, "reject"),
    ]
    assert [(run["status"], run["workspace_notice"]) for run in ended] == [
        ("rejected", None),
        ("cancelled", None),
        ("rejected", None),
    ]


def test_an_approved_run_waits_quietly_and_then_goes_on_by_itself(operator, home, other):
    run = operator.start(WRITING)
    serve_with(workspace=other)
    assert_stays_still()
    assert statuses(operator.run(run)) == ["running", "pending"]

    serve_with(workspace=home.workspace)
    reap_and_work()
    done = operator.run(run)
    assert (done["status"], done["version"], done["replans"]) == ("succeeded", 1, 0)
    assert (home.workspace / "reports/a.md").read_text() == "New text\n"


def test_a_task_is_not_planned_until_its_workspace_is_back(operator, home, other):
    run = operator.call("POST", "/runs", {"task": "Explain src/llm.py"})["id"]
    serve_with(workspace=other)
    assert_stays_still()
    assert operator.kinds(run) == ["run.submitted"]

    serve_with(workspace=home.workspace)
    reap_and_work()
    assert (operator.run(run)["status"], codes(operator.run(run))) == ("review", [])


def test_a_plan_that_arrives_after_the_workspace_has_changed_is_not_kept(operator, other, monkeypatch):
    turn = Planner._turn

    def turn_after_a_restart_elsewhere(self):
        serve_with(workspace=other)
        return turn(self)

    monkeypatch.setattr(Planner, "_turn", turn_after_a_restart_elsewhere)
    run = operator.submit(task="Explain src/llm.py")
    assert_stays_still()
    assert operator.kinds(run) == ["run.submitted"]


def test_a_run_whose_worker_died_is_recovered_once_and_then_waits(operator, other):
    run = operator.start(WRITING)
    OrmQ.objects.all().delete()
    Run.objects.update(lease_until=timezone.now(), due_at=timezone.now())
    serve_with(workspace=other)
    reap_and_work()
    assert_stays_still()
    assert operator.kinds(run)[-2:] == ["run.started", "run.recovered"]


def test_a_step_is_not_confirmed_and_a_run_is_not_resumed_in_another_workspace(operator, home, other):
    run = operator.execute(CONFIRMING)["id"]
    operator.act(run, "pause")
    serve_with(workspace=other)
    assert refusal(operator.post(run, "steps/2/decision", attempt=1, decision="confirm")) == REFUSED
    assert refusal(operator.post(run, "resume")) == REFUSED

    serve_with(workspace=home.workspace)
    operator.act(run, "resume")
    assert operator.decide(run, 2, "confirm")["status"] == "succeeded"


def test_a_run_under_way_stops_when_a_link_is_pointed_at_another_folder(operator, home, other, probe, meanwhile):
    link = other.with_name("current")

    def point_at(folder):
        link.unlink(missing_ok=True)
        link.symlink_to(folder)

    point_at(home.workspace)
    serve_with(workspace=link)
    meanwhile(lambda: point_at(other))
    steps = probe.step(1, "hold", note="meanwhile"), step(2, "write_file", 1, path="reports/a.md", content="New text\n")
    run = operator.execute(plan(*steps))
    assert statuses(run) == ["running", "succeeded", "pending"]
    assert_stays_still()

    point_at(home.workspace)
    reap_and_work()
    done = operator.run(run["id"])
    assert (done["status"], done["version"]) == ("succeeded", 1)


def test_the_same_folder_under_another_spelling_or_link_is_the_same_workspace(operator, home, tmp_path):
    (tmp_path / "link").symlink_to(home.workspace)
    run = operator.submit(WRITING)
    for spelling in (tmp_path / "link", home.workspace / "src/..", home.data / "../data/workspace"):
        serve_with(workspace=spelling)
        assert operator.run(run)["workspace_notice"] is None


def test_a_folder_that_has_moved_is_found_through_a_link_at_its_old_path(operator, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    serve_with(workspace=old)
    run = operator.start(WRITING)
    serve_with(workspace=old.rename(new))
    assert_stays_still()

    old.symlink_to(new)
    reap_and_work()
    assert (operator.run(run)["status"], (new / "reports/a.md").read_text()) == ("succeeded", "New text\n")


def test_a_data_folder_that_is_copied_elsewhere_uses_its_own_sample_and_policy(operator, home, tmp_path):
    run = operator.submit(WRITING)
    data = shutil.copytree(home.data, tmp_path / "copy")
    serve_with(data=data, workspace=data / "workspace", policy=data / "policy.toml")
    assert operator.approve(run)["status"] == "succeeded"
    assert [(folder / "workspace/reports/a.md").exists() for folder in (data, home.data)] == [True, False]
    assert not Event.objects.filter(kind=EventKind.PROJECT_CHANGED).exists()


def test_a_workspace_whose_name_is_not_unicode_works(operator, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9 100%41")
    folder.mkdir()
    serve_with(workspace=folder)
    run = operator.execute(WRITING)
    assert (run["status"], (folder / "reports/a.md").exists()) == ("succeeded", True)
    assert "100%41" in operator.pages.get(f"/runs/{run['id']}").text


def test_only_a_change_of_the_folders_is_recorded_in_the_system_chain(home, other):
    for _ in range(2):
        serve_with(workspace=other)
    [event] = Event.objects.filter(chain="system", kind=EventKind.PROJECT_CHANGED)
    before = {"workspace": str(home.workspace), "policy": str(home.policy), "mcp": None}
    assert event.fields["data"] == {"project": "default", "before": before, "after": before | {"workspace": str(other)}}


def test_a_run_goes_by_its_project_and_not_by_the_settings(operator, home, other, settings):
    settings.AGENTUI = replace(home, workspace=other, policy=other / "missing.toml")
    assert operator.execute(WRITING)["status"] == "succeeded"
    assert (home.workspace / "reports/a.md").exists()


def test_the_secrets_of_every_project_are_masked(operator, home, other):
    secret = "a-token-of-the-second-project"
    (home.data / "second.json").write_text(json.dumps({"mcpServers": {"s": PROBE | {"env": {"API_TOKEN": secret}}}}))
    Project.objects.create(
        name="second", stored_workspace="second", stored_policy="second.toml", stored_mcp="second.json"
    )
    run = operator.submit(WRITING, task=f"Use {secret}")
    assert operator.run(run)["task"] == "Use [secret]"
    assert projects.server_file(projects.default_project()).servers == ()
