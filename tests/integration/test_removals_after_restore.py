"""Which removals a restore repeats. A transaction that is rolled back is the restore."""

import pytest
from django.db import transaction
from django.utils import timezone

from runs.actions.forgetting import Removal, forget
from runs.actions.lost_removals import LostRemovals
from runs.actions.restoring import take_back
from runs.audit.ledger import SYSTEM
from runs.models import Content
from tests.support.audit import READ

pytestmark = pytest.mark.usefixtures("sound_record")


def forget_old_runs():
    removal = Removal.by_age(0)
    for chain in removal.chains:
        forget(SYSTEM, chain, removal)


def restore_after(act):
    with transaction.atomic():
        act()
        lost = LostRemovals.read()
        transaction.set_rollback(True)
    said = lost.end_their_runs()
    take_back(timezone.now(), 100)
    return said + lost.repeat()


@pytest.mark.parametrize("plan", [READ, None], ids=["in review", "being planned"])
def test_what_was_removed_for_its_age_is_removed_again(operator, plan):
    run = operator.submit(plan)
    restore_after(lambda: (operator.post(run, "cancel"), forget_old_runs()))
    assert (operator.run(run)["task"], operator.run(run)["status"]) == ("[content removed]", "cancelled")


def test_a_removal_that_the_backup_has_is_not_repeated(operator):
    operator.execute(READ)
    forget_old_runs()
    assert restore_after(lambda: None) == []


def test_text_that_was_put_in_place_of_removed_content_is_not_taken_over(operator):
    run = operator.execute(READ)
    [said] = restore_after(lambda: (forget_old_runs(), Content.objects.update(body='"forged"')))
    assert f"run-{run['id']} is back" in said
    assert operator.run(run["id"])["task"] == run["task"]
