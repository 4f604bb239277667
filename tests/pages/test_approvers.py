"""Whose approvals set a version running, wherever that is said."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs import projects
from runs.actions.forgetting import Removal, forget
from runs.actions.policy_history import record_policy
from runs.actions.users import set_enabled, set_role
from runs.audit.ledger import SYSTEM, Ledger
from runs.models import Chain, Role
from runs.state.approvals import approvals_of
from tests.support.audit import FAILING, READ, UNLISTED, sheet, text_of
from tests.support.helpers import plan, step
from tests.support.inline import Member

NO_GROUP = {"awaited_groups": []}
MENDED = plan(step(3, "read_file", path="README.md"))


@pytest.fixture
def team(home):
    home.policy.write_text("approvals = 2\n[tools]\n")
    return [Member(name, "operator") for name in ("ann", "bob", "cyd")]


@pytest.fixture(params=["as stored now", "as stored by 0.1.0"])
def either_record(request, monkeypatch):
    """The first release wrote the same events, without the list of approvers."""
    if request.param == "as stored by 0.1.0":
        record = Ledger.record

        def without_approvers(self, kind, data=None, *rest, **content):
            kept = {name: value for name, value in (data or {}).items() if name not in ("approvers", "needed")}
            record(self, kind, kept, *rest, **content)

        monkeypatch.setattr(Ledger, "record", without_approvers)


@pytest.fixture
def replanned(team, requester):
    """Ann and Bob approved the first version, and Cyd alone has approved its replan."""
    run = requester.submit(FAILING)
    for member in team:
        member.approve(run)
    return run


def columns(auditor, path):
    [row] = sheet(auditor, path)
    return row["approved by"], row["other approvals"]


def allowed_by(auditor, run):
    seq = auditor.events(run, "step.succeeded")[-1]["seq"]
    page = auditor.pages.get(f"/audit/events/run-{run}/{seq}").text
    return re.findall(r">(\w+) approved version", page)


@pytest.mark.slow
def test_one_approval_of_two_shows_as_that(either_record, replanned, auditor):
    so_far = "version 2: 1 of 2 approvals, from cyd"
    assert columns(auditor, "/audit/replans.csv") == ("", so_far)
    assert columns(auditor, "/runs.csv") == ("ann, bob", so_far)
    told = auditor.run(replanned)["approvals"]
    assert told == {"approved_by": [], "so_far": ["cyd"], "not_counted": []} | NO_GROUP


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["rejected", "cancelled", "edited", "approver disabled", "approver demoted"])
def test_an_approval_that_set_nothing_running_did_not_count(either_record, replanned, team, auditor, fate):
    ann, _, cyd = team
    {
        "rejected": lambda: ann.act(replanned, "reject", version=2),
        "cancelled": lambda: ann.act(replanned, "cancel"),
        "edited": lambda: ann.edit(replanned, MENDED),
        "approver disabled": lambda: set_enabled(SYSTEM, cyd.user, enabled=False),
        "approver demoted": lambda: set_role(SYSTEM, cyd.user, Role.AUDITOR),
    }[fate]()
    others = "version 2: the approval of cyd did not count"
    assert columns(auditor, "/audit/replans.csv") == ("", others)
    assert columns(auditor, "/runs.csv") == ("ann, bob", others)
    seq = auditor.events(replanned, "plan.approved")[-1]["seq"]
    assert "This approval did not count" in auditor.pages.get(f"/audit/events/run-{replanned}/{seq}").text
    for path in ("/runs", "/audit/replans", f"/runs/{replanned}", f"/runs/{replanned}/changes"):
        page = text_of(auditor.pages.get(path)).lower()
        assert ("the approval of cyd did not count" in page, "approved by cyd" in page) == (True, False), path


@pytest.mark.slow
def test_an_edit_of_a_replan_is_credited_to_those_who_approved_the_edit(either_record, replanned, team, auditor):
    ann, bob, _ = team
    ann.edit(replanned, MENDED)
    for member in (bob, ann):
        member.approve(replanned)
    [row] = sheet(auditor, "/audit/replans.csv")
    assert (row["approved by"], row["approved version"]) == ("bob, ann", "3")
    assert allowed_by(auditor, replanned) == ["bob", "ann"]


@pytest.mark.slow
@pytest.mark.parametrize("lapse", ["disabled", "demoted", "own work"])
def test_who_counted_stays_the_same_whatever_changes_later(either_record, team, auditor, home, lapse):
    ann, bob, cyd = team
    run = ann.submit(READ)
    ann.approve(run)
    {
        "disabled": lambda: set_enabled(SYSTEM, ann.user, enabled=False),
        "demoted": lambda: set_role(SYSTEM, ann.user, Role.REQUESTER),
        "own work": lambda: home.policy.write_text("approvals = 2\nself_approval = false\n[tools]\n"),
    }[lapse]()
    record_policy(projects.default_project())
    assert [member.approve(run)["status"] for member in (bob, cyd)] == ["review", "succeeded"]

    set_enabled(SYSTEM, ann.user, enabled=True)
    set_role(SYSTEM, ann.user, Role.OPERATOR)
    set_enabled(SYSTEM, bob.user, enabled=False)
    home.policy.write_text("approvals = 5\n[tools]\n")
    for _ in ("with its content", "without"):
        told = auditor.run(run)["approvals"]
        assert told == {"approved_by": ["bob", "cyd"], "so_far": [], "not_counted": ["ann"]} | NO_GROUP
        assert allowed_by(auditor, run) == ["bob", "cyd"]
        assert columns(auditor, "/runs.csv")[0] == "bob, cyd"
        forget(SYSTEM, Chain.objects.get(run=run), Removal.by_age(0))


def test_someone_who_was_enabled_again_in_time_counts(either_record, team, requester):
    ann, bob, _ = team
    run = requester.submit(READ)
    ann.approve(run)
    for enabled in (False, True):
        set_enabled(SYSTEM, ann.user, enabled=enabled)
    assert bob.approve(run)["approvals"]["approved_by"] == ["ann", "bob"]


def test_an_override_that_has_lapsed_is_not_shown_as_standing(team, admin, requester):
    run = requester.submit(UNLISTED)
    admin.approve(run, override="Agreed with the owner")
    assert "Reason: Agreed with the owner" in team[0].pages.get(f"/runs/{run}").text
    set_role(SYSTEM, admin.user, Role.OPERATOR)
    assert "Agreed with the owner" not in team[0].pages.get(f"/runs/{run}").text


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It reads SQLite's query plan.")
def test_a_list_reads_the_events_of_its_own_runs_alone(db):
    with CaptureQueriesContext(connection) as queries:
        approvals_of(range(1, 51))
    with connection.cursor() as cursor:
        assert "(chain_id=?)" in str(cursor.execute(f"EXPLAIN QUERY PLAN {queries[0]['sql']}").fetchall())
