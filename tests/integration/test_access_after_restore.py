"""Access that was withdrawn after a backup stays withdrawn. A transaction that is rolled back is the restore."""

import zipfile
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.utils import timezone

from runs.actions.after_backup import Replaced, skip_lost_run_numbers, withdraw_access_again
from runs.actions.groups import change_groups
from runs.actions.restoring import take_back
from runs.actions.tokens import revoke_token
from runs.actions.users import set_enabled, set_password, set_role
from runs.audit.backup import tables
from runs.audit.ledger import SYSTEM
from runs.models import Role, Run
from tests.support.audit import READ
from tests.support.inline import Member
from tests.support.record import printed

pytestmark = pytest.mark.usefixtures("sound_record")


@contextmanager
def after_the_backup():
    lost = SimpleNamespace()
    with transaction.atomic():
        yield lost
        lost.database = Replaced.read()
        transaction.set_rollback(True)


def works(member):
    return member.request("GET", "/runs").status_code == 200


@pytest.mark.slow
def test_revoked_tokens_disabled_people_lost_roles_and_old_passwords_do_not_come_back(admin, operator, auditor):
    leaver, forgetful = Member("leaver", "operator"), Member("forgetful", "operator")
    set_password(SYSTEM, forgetful.user, "the one that leaked")
    token = operator.user.tokens.get().pk
    with after_the_backup() as lost:
        revoke_token(SYSTEM, operator.user, token)
        set_enabled(SYSTEM, leaver.user, enabled=False)
        set_role(SYSTEM, admin.user, Role.REQUESTER)
        set_password(SYSTEM, forgetful.user, "a better one than that")
    assert [works(operator), works(leaver)] == [True, True]

    said = withdraw_access_again(lost.database)
    assert [works(operator), works(leaver), works(auditor)] == [False, False, True]
    for member in (admin, forgetful):
        member.user.refresh_from_db()
    assert (admin.user.role, forgetful.user.check_password("the one that leaked")) == ("requester", False)
    assert [sentence.partition(",")[0] for sentence in said] == [
        "admin keeps the requester role.",
        "forgetful changed their password after the backup",
        "leaver stays disabled.",
        f"Token {token} of operator stays revoked.",
    ]
    assert "The restored password of forgetful was removed" in auditor.pages.get("/audit").text


def test_nothing_that_was_granted_after_the_backup_is_granted_again(operator, auditor, requester):
    set_enabled(SYSTEM, auditor.user, enabled=False)
    with after_the_backup() as lost:
        set_role(SYSTEM, operator.user, Role.ADMIN)
        set_enabled(SYSTEM, auditor.user, enabled=True)
        for enabled in (False, True):
            set_enabled(SYSTEM, requester.user, enabled=enabled)
    assert withdraw_access_again(lost.database) == []
    operator.user.refresh_from_db()
    assert (operator.user.role, works(auditor), works(requester)) == ("operator", False, True)


def test_another_installations_database_changes_nobodys_access(operator):
    with after_the_backup() as lost:
        set_enabled(SYSTEM, operator.user, enabled=False)
    [said] = withdraw_access_again(Replaced(system_events=lost.database.system_events[-1:]))
    assert ("are as they were then" in said, works(operator)) == (True, True)


def test_an_older_copy_of_the_database_is_not_taken_to_know_what_changed(operator):
    older = Replaced.read()
    set_role(SYSTEM, operator.user, Role.ADMIN)
    [said] = withdraw_access_again(older)
    assert "are as they were then" in said


def test_run_numbers_go_on_exactly_where_the_replaced_database_ended(operator):
    a_day_ago = timezone.now() - timedelta(days=1)
    assert skip_lost_run_numbers(a_day_ago, Replaced.read()) == 1
    with after_the_backup() as lost:
        last = [operator.submit(READ) for _ in range(2)][-1]
    assert skip_lost_run_numbers(a_day_ago, lost.database) == operator.submit(READ) == last + 1


def test_a_database_that_lacks_a_run_of_the_backup_is_not_taken_to_know_the_last_number(operator):
    older = Replaced.read()
    operator.submit(READ)
    assert skip_lost_run_numbers(timezone.now(), older) > 10_000


def test_run_numbers_go_past_the_replaced_database_and_past_an_earlier_restore(operator):
    a_day_ago = timezone.now() - timedelta(days=1)
    assert skip_lost_run_numbers(a_day_ago, Replaced()) > 864_000
    first = skip_lost_run_numbers(a_day_ago, Replaced(last_run=5_000_000))
    take_back(a_day_ago, first)
    assert skip_lost_run_numbers(timezone.now(), Replaced()) == operator.submit(READ) > first == 5_000_001


def test_a_backup_under_load_counts_the_runs_that_it_holds(transactional_db, operator, tmp_path, monkeypatch):
    snapshot = tables.snapshot

    @contextmanager
    def followed_by_a_submission():
        with snapshot():
            yield
        operator.submit(READ)

    monkeypatch.setattr(tables, "snapshot", followed_by_a_submission)
    operator.submit(READ)
    assert "Runs: 1." in printed("backup", tmp_path / "b.zip")
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        _, *rows = archive.read("tables/runs.run.jsonl").splitlines()
    assert (len(rows), Run.objects.count()) == (1, 2)


def test_someone_who_left_a_group_stays_out_and_nobody_joins_again(operator):
    change_groups(SYSTEM, operator.user, add=["platform", "security"])
    with after_the_backup() as lost:
        change_groups(SYSTEM, operator.user, add=["finance"], remove=["platform"])
    assert withdraw_access_again(lost.database) == ["operator stays out of the group `platform`."]
    operator.user.refresh_from_db()
    assert operator.user.groups == ["security"]
