"""The store of changed files under retention, exports and restores."""

import pytest
from django.core.management import CommandError
from django.utils import timezone
from django_q.models import OrmQ

from runs.actions import applying
from runs.actions.change import change
from runs.actions.leases import claim
from runs.actions.previews import request_preview
from runs.actions.restoring import take_back
from runs.audit import traces
from runs.audit.ledger import SYSTEM
from runs.audit.redaction import MARK
from runs.models import Content, Run, StoredFile
from runs.worker.reaper import reap
from tests.integration.test_removals_after_restore import restore_after
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import refusal, statuses, work
from tests.support.previews import apply_preview, approve_preview, previewed, state_of, tree
from tests.support.record import printed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sound_record")]
VALUE = "zq-hünter2-7731"
EDIT = step(1, "edit_file", path="a.txt", old="one", new="two")
ADD = step(2, "write_file", path="b.txt", content="b")


@pytest.fixture(autouse=True)
def workspace(home, monkeypatch):
    monkeypatch.setattr(traces, "scrub", list)
    home.policy.write_text(f'{ALL_TOOLS}[paths]\nwrite = ["**"]\n')
    (home.workspace / "a.txt").write_text("one\n" + "\n" * 9 + VALUE)
    return home.workspace


def applied(member, *steps):
    run = previewed(member, plan(*steps))
    assert apply_preview(member, run).run.status == "succeeded"
    return run


def forget_value(*flags, value=VALUE):
    return printed("forget", "--value", *flags, typed=value.encode())


def forget_all():
    return printed("forget", "--older-than", 0)


def stored():
    return sorted(bytes(data) for data in StoredFile.objects.values_list("data", flat=True))


def everything_shown(member, run):
    """Each page and call of the run must answer."""
    events = member.events(run)
    paths = ["", "/files", "/changes", "/result", "/raw", "/record", *(f"/record/{e['seq']}" for e in events)]
    answers = [member.pages.get(f"/runs/{run}{path}") for path in paths]
    decisions = [e["seq"] for e in events if e["kind"].startswith(("plan.", "preview.", "changes.", "content."))]
    answers += [member.pages.get(f"/audit/events/run-{run}/{seq}") for seq in decisions]
    answers += [member.request("GET", f"/runs{path}") for path in ("", f"/{run}", f"/{run}/events", f"/{run}/export")]
    assert {answer.status_code for answer in answers} == {200}
    return b"".join(answer.getvalue() for answer in answers).decode()


def assert_refused(member, run):
    answers = [member.post(run, "revert"), member.request("GET", f"/runs/{run}/patch")]
    assert [refusal(answer) for answer in answers] == [(409, "content_removed")] * 2
    assert "have been removed from the record" in member.pages.get(f"/runs/{run}").text


def test_the_store_is_in_no_export(operator):
    run = applied(operator, EDIT)
    assert VALUE.encode() in b"".join(stored())
    assert VALUE not in printed("export", run) + operator.request("GET", f"/runs/{run}/export").getvalue().decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_only_the_files_with_a_leaked_value_leave_the_store(operator, workspace, encoding):
    (workspace / "a.txt").write_text(f"one\nLe mot de passe de l'équipe était déjà {VALUE}\n", encoding)
    run = applied(operator, EDIT, ADD)
    assert "of content, 2 stored files" in forget_value("--dry-run")
    assert len(stored()) == 3
    forget_value()
    assert stored() == [b"b"]
    assert_refused(operator, run)


@pytest.mark.parametrize("forget", [forget_all, forget_value])
def test_runs_still_show_after_their_changes_were_removed(admin, workspace, forget):
    named = step(2, "move_file", 1, path="a.txt", to=f"{VALUE}/a.txt")
    rejected = previewed(admin, plan(EDIT, named))
    admin.act(rejected, "reject", version=1)
    failed = previewed(admin, plan(EDIT, named | {"expect": {"contains": f"not {VALUE}"}}))
    admin.act(failed, "cancel")
    run = applied(admin, EDIT, named)
    undoing = admin.call("POST", f"/runs/{run}/revert")["id"]
    work()
    apply_preview(admin, undoing)
    direct = admin.execute(plan(EDIT, named))["id"]
    assert VALUE in everything_shown(admin, run)
    forget()
    assert (stored(), VALUE in "".join(Content.objects.values_list("body", flat=True))) == ([], False)
    for each in (rejected, failed, run, undoing, direct):
        assert VALUE not in everything_shown(admin, each)
    for each in (run, undoing, direct):
        assert_refused(admin, each)


def test_a_name_that_was_removed_is_never_written(operator, workspace):
    (workspace / VALUE).write_text("text")
    run = applied(operator, step(1, "delete_file", path=VALUE))
    forget_value()
    assert (stored(), state_of(operator, run).changes.paths) == ([b"text"], [MARK])
    assert_refused(operator, run)


def test_the_store_of_a_live_run_is_named_and_left(operator):
    run = previewed(operator, plan(EDIT))
    with pytest.raises(CommandError, match=f"run-{run}: The run is not over"):
        forget_value()
    assert apply_preview(operator, run).run.status == "succeeded"


def test_a_revert_that_was_asked_for_before_the_removal_fails_and_changes_nothing(operator, workspace):
    run = applied(operator, EDIT, ADD)
    undoing, before = operator.call("POST", f"/runs/{run}/revert")["id"], tree(workspace)
    forget_value()
    work()
    assert "stored files have been removed" in state_of(operator, undoing).preview.step(1).error
    assert (operator.approve(undoing)["status"], tree(workspace)) == ("failed", before)


def test_files_that_were_removed_after_a_backup_are_removed_again(operator):
    applied(operator, EDIT, ADD)
    assert restore_after(forget_value) == ["What was removed after the backup has been removed again from 1 record."]
    assert stored() == [b"b"]


def restore():
    OrmQ.objects.all().delete()  # no job is in a backup
    take_back(timezone.now(), next_run=1000)
    reap(set())
    work()


def being_applied(member):
    """A run as a backup finds it just after its change set was committed."""
    run = previewed(member, plan(EDIT, ADD))
    approve_preview(member, run)
    claim(run, to_plan=False)
    with change(run, SYSTEM) as c:
        assert applying.commit_preview(c, c.run.preview) is applying.Claim.TAKEN
    return run


@pytest.mark.parametrize(
    ("written", "steps"),
    [(0, ["pending", "pending"]), (1, ["succeeded", "unknown"]), (2, ["succeeded", "succeeded"])],
)
def test_a_restore_writes_nothing_of_a_change_set_and_frees_the_workspace(operator, workspace, written, steps):
    first, run = tree(workspace), being_applied(operator)
    for name, text in [("a.txt", f"two{chr(10) * 10}{VALUE}"), ("b.txt", "b")][:written]:
        (workspace / name).write_text(text)
    before = tree(workspace)
    restore()
    assert (statuses(operator.run(run)), tree(workspace)) == (["waiting", *steps], before)
    assert not Run.objects.exclude(applying_to=None).exists()
    if "unknown" in steps:
        operator.decide(run, 2, "retry")
    assert (operator.act(run, "resume")["status"], (workspace / "b.txt").read_text()) == ("succeeded", "b")
    undoing = operator.call("POST", f"/runs/{run}/revert")["id"]
    work()
    apply_preview(operator, undoing)
    assert tree(workspace) == first


def test_a_run_that_was_cancelled_while_it_applied_holds_no_claim_after_a_restore(operator, workspace):
    run, before = being_applied(operator), tree(workspace)
    operator.post(run, "cancel")
    restore()
    assert (tree(workspace), Run.objects.get().applying_to) == (before, None)


def test_a_preview_that_was_applied_after_the_backup_is_not_applied_twice(operator, workspace):
    run = previewed(operator, plan(step(1, "write_file", path="log.txt", content="line\n", mode="append")))
    approve_preview(operator, run)
    (workspace / "log.txt").write_text("line\n")
    restore()
    assert (operator.act(run, "resume")["status"], (workspace / "log.txt").read_text()) == ("review", "line\n")


def test_a_preview_that_was_running_is_finished_and_an_unstarted_task_still_waits(operator, requester, workspace):
    before, run, unstarted = tree(workspace), operator.submit(plan(EDIT)), previewed(requester)
    request_preview(operator.person, run)
    claim(run, to_plan=False)
    restore()
    assert (state_of(operator, run).preview.status, tree(workspace)) == ("ready", before)
    waiting = Run.objects.get(pk=unstarted)
    assert (waiting.awaits_start, waiting.is_paused, waiting.expires_at > timezone.now()) == (True, False, True)
