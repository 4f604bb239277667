"""Wake the runs that nobody is working on, and expire old reviews. django-q2's scheduler ticks too slowly for it."""

import logging

from django.db import InterfaceError, OperationalError
from django.db.models import Q
from django.utils import timezone

from runs.actions.leases import wake_if_due
from runs.actions.outside.results import look_at_due_calls
from runs.actions.review import expire
from runs.errors import Refusal
from runs.models import Run
from runs.models.runs import LIVE
from runs.state.pause import are_all_paused
from runs.state.workspaces import waits_for_its_workspace

logger = logging.getLogger("agentui")


def reap(broken: set[int]) -> None:
    """Wake and expire the runs that are due. Those that fail are added to `broken`, and skipped from then on."""
    now = timezone.now()
    due = Run.objects.filter(due_at__lte=now, job=None)
    if due.exists():
        # A run whose worker has died is woken in any case, so that the steps which it left are settled.
        due = due.exclude(waits_for_its_workspace() & Q(lease_until=None))
        due = due.exclude(lease_until=None, applying_to=None) if are_all_paused() else due
    for action, runs in (
        (wake_if_due, due),
        (expire, Run.objects.filter(status__in=LIVE, expires_at__lte=now)),
        (look_at_due_calls, Run.objects.filter(outside_calls__due_at__lte=now)),
    ):
        for run_id in sorted(set(runs.values_list("pk", flat=True)) - broken):
            try:
                action(run_id)
            except Refusal as refusal:
                broken.add(run_id)
                logger.error("%s", refusal)
            except (OperationalError, InterfaceError):
                raise
            except Exception:
                broken.add(run_id)
                logger.exception("Run %s cannot be woken or expired.", run_id)
