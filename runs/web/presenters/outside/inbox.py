"""Which external runs wait for whom, and why."""

from collections.abc import Collection, Mapping

from django.db.models import Count, Exists, OuterRef, Q, TextField, Value
from django.db.models.functions import Cast, Concat

from runs.engine.policy.schema import Policy
from runs.models import CallState, Event, EventKind, OutsideCall, Project, Run, RunStatus, User


def has_no_call_for(user: User, deciding: Mapping[Project, Policy]) -> Q:
    """A condition on runs: only calls wait in it, and this person has approved each or is barred by an edit of it."""
    calls = OutsideCall.objects.filter(run=OuterRef("pk"), state=CallState.DEPARTED)
    barring = [project for project, policy in deciding.items() if not policy.self_approval]
    naming = Concat(Value('"call":'), Cast(OuterRef("number"), TextField()), Value(","), output_field=TextField())
    edits = Event.objects.filter(chain__run=OuterRef("run"), kind=EventKind.OUTSIDE_EDITED, actor=user.username)
    is_barred = Q(revision__gt=1, run__project__in=barring) & Q(Exists(edits.filter(body__contains=naming)))
    is_done_with = Q(
        approvals__user=user, run__project__in=[p for p, each in deciding.items() if not each.treats_approvers_alike]
    )
    left = calls.exclude(pk__in=OutsideCall.objects.filter(is_done_with, state=CallState.DEPARTED)).exclude(is_barred)
    return Q(Exists(calls), ~Exists(left), status=RunStatus.WAITING, is_external=True)


def why_calls_wait(runs: Collection[Run]) -> dict[int, str]:
    """By id, for those of the runs in which calls wait for a decision."""
    waiting = [run.pk for run in runs if run.is_external and run.status == RunStatus.WAITING]
    calls = OutsideCall.objects.filter(run__in=waiting, state=CallState.DEPARTED).values("run")
    counted = calls.annotate(count=Count("pk"), plans=Count("pk", filter=~Q(plan_argument=""))) if waiting else ()
    return {row["run"]: _why(row["count"], row["plans"]) for row in counted}


def _why(count: int, plans: int) -> str:
    calls = "a call" if count - plans == 1 else f"{count - plans:,} calls"
    return f"Decide on {calls}" if not plans else "Review the plan" + f", and {calls}" * (count > plans)
