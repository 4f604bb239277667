"""A change set reaches the workspace whole or not at all, whatever fails on the way."""

import errno
import os
from datetime import timedelta

import pytest
from django.utils import timezone

from runs.actions import steps, submitting
from runs.actions.leases import Lease, LeaseLost, claim, wake_if_due
from runs.engine.toolkit import workspace
from runs.models import ResolvedCall, Run
from runs.worker import applying
from tests.support.helpers import plan, step
from tests.support.inline import work
from tests.support.previews import apply_preview, approve_preview, previewed, state_of, tree

pytestmark = pytest.mark.usefixtures("sound_record")
NAMES = ["a.md", "b.md", "c.md"]
REPLACE = plan(step(1, "replace_in_files", old="old", new="new", glob="reports/*"))


@pytest.fixture
def texts(home, policy):
    """Makes three files, and gives a function that reads them."""
    policy("max_replans = 0")
    folder = home.workspace / "reports"
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        (folder / name).write_text("old")
    return lambda: [(folder / name).read_text() for name in NAMES]


@pytest.fixture(params=["previewed", "direct"])
def approved(request, operator, texts):
    """A run that is about to change the three files."""
    if request.param == "direct":
        return operator.start(REPLACE)
    run = previewed(operator, REPLACE)
    approve_preview(operator, run)
    return run


def die_after(files, run, monkeypatch):
    """Work until that many files are written. From then on the worker can write nothing, as if it were dead."""
    allowed, real = iter(range(files)), applying.apply

    def check():
        if next(allowed, None) is None:
            patch.setattr(Lease, "change", dead)
            raise LeaseLost

    def dead(*_):
        raise LeaseLost

    def apply(*arguments):
        real(*arguments[:2], check)
        check()

    with monkeypatch.context() as patch:
        patch.setattr(applying, "apply", apply)
        work()
    assert Run.objects.get(pk=run).applying_to


def take_over(run):
    past = timezone.now() - timedelta(seconds=1)
    Run.objects.filter(pk=run).update(lease_until=past, due_at=past)
    wake_if_due(run)
    work()


@pytest.mark.parametrize("written", [0, 1, 3])
def test_promise_4_after_a_crash_file_changes_are_completed_with_no_person(
    operator, home, texts, approved, monkeypatch, written
):
    die_after(written, approved, monkeypatch)
    assert texts().count("new") == written
    left_behind = home.workspace / "reports/.agentui-0123456789abcdef.tmp"
    left_behind.write_text("ne")
    take_over(approved)
    state = state_of(operator, approved)
    assert (state.run.status, texts(), state.step(1).output["count"]) == ("succeeded", ["new"] * 3, 3)
    assert (len(state.changes.items), state.run.applying_to, left_behind.exists()) == (3, None, False)


@pytest.mark.parametrize(("written", "ends_as"), [(0, "old"), (1, "new")])
def test_a_run_cancelled_during_the_crash_ends_as_all_or_none(operator, texts, approved, monkeypatch, written, ends_as):
    die_after(written, approved, monkeypatch)
    operator.post(approved, "cancel")
    take_over(approved)
    run = Run.objects.get(pk=approved)
    assert (run.status, run.applying_to, run.due_at, texts()) == ("cancelled", None, None, [ends_as] * 3)


def test_only_a_file_that_matches_neither_hash_is_unknown(operator, home, texts, approved, monkeypatch):
    die_after(1, approved, monkeypatch)
    (home.workspace / "reports/b.md").write_text("theirs")
    take_over(approved)
    state = state_of(operator, approved)
    assert (state.run.status, state.step(1).status, texts()) == ("waiting", "unknown", ["new", "theirs", "new"])
    assert "`reports/b.md`" in state.step(1).error
    assert state.changes.paths == ["reports/a.md", "reports/c.md"]


def test_a_file_that_cannot_be_written_takes_the_others_back(operator, home, texts, monkeypatch):
    run = previewed(operator, plan(*REPLACE["steps"], step(2, "write_file", 1, path="reports/x/y/z.md", content="z")))
    before, real = tree(home.workspace), workspace.replace_entry

    def full_disk(folder, name, *rest):
        if name == "z.md":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(folder, name, *rest)

    monkeypatch.setattr(workspace, "replace_entry", full_disk)
    state = apply_preview(operator, run)
    assert (tree(home.workspace), state.run.status, state.changes.paths) == (before, "review", [])
    assert "No space left" in state.run.version.cause.value["detail"]


def test_a_step_that_breaks_while_it_applies_does_not_hold_the_workspace_for_ever(operator, home, texts, monkeypatch):
    def broken(*_):
        raise MemoryError

    monkeypatch.setattr(applying, "apply", broken)
    run = operator.start(plan(*(step(n, "write_file", path=f"reports/{n}.md", content="new") for n in (1, 2))))
    work()
    take_over(run)
    state = state_of(operator, run)
    assert (state.run.status, state.run.applying_to) == ("waiting", None)


@pytest.mark.parametrize(("deaths", "status"), [(1, "ready"), (3, "stale")])
def test_a_preview_goes_on_after_a_crash_unless_its_worker_keeps_dying(operator, texts, deaths, status):
    run = submitting.submit(operator.person, "Replace", REPLACE, preview=True).pk
    for _ in range(deaths):
        with claim(run, to_plan=False).change() as c:
            intent = steps.Intent(1, "replace_in_files", ResolvedCall(args={}), side_effect=True, on_draft=True)
            steps.start(c, c.run.preview.steps.get(), intent)
        Run.objects.filter(pk=run).update(lease_until=timezone.now())
    take_over(run)
    state = state_of(operator, run)
    assert (state.run.status, state.preview.status, texts()) == ("review", status, ["old"] * 3)


def test_a_direct_run_keeps_the_bytes_from_before_and_after(operator, texts):
    run = operator.execute(REPLACE)["id"]
    assert sorted(bytes(row.data) for row in Run.objects.get(pk=run).stored_files.all()) == [b"new", b"old"]
