"""Every version that was made after its run had been approved, and every departure of an outside agent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import QuerySet

from runs.access import Right, visible_projects
from runs.engine.plans.diff import PlanDiff
from runs.engine.values import JsonObject
from runs.models import Cause, Event, EventKind, Origin, Run, RunStatus, User, Version
from runs.models.payloads import VersionData
from runs.state.approvals import approvals_of
from runs.state.events import if_kept
from runs.state.run_state import title_of
from runs.web.forms.criteria import Criteria
from runs.web.presenters.audit_search import search_runs
from runs.web.presenters.failures import Failure, failures_by_version
from runs.web.presenters.outside.departures import Departed, departures
from runs.web.presenters.versions import ReplanOutcome

_KINDS = (EventKind.PLAN_REPLANNED, EventKind.PLAN_DRIFTED, EventKind.PLAN_DEPARTED)


@dataclass(frozen=True)
class Replan:
    run: int
    task: str
    project: str
    status: RunStatus
    standing: str  # the run's outcome in words, or else its status
    version: int | None  # for a departure, the one that it departed from
    at: datetime
    is_stale: bool  # the same plan, back in review, and not a new one after a failure
    by: str
    cause: Cause | None  # None, like the diff, once it is removed
    diff: PlanDiff | None
    outcome: ReplanOutcome
    failures: Sequence[Failure] = ()
    departure: Departed | None = None


def search_replans(user: User, criteria: Criteria) -> QuerySet[Event]:
    """The events of the replans that match. Kind and date apply to the replan, and the other filters to its run."""
    runs = search_runs(user, replace(criteria, kind="", since=None, until=None))
    runs = runs.filter(project__in=visible_projects(user, Right.SEE_ALL))  # a cause can quote what is not approved
    kinds = [criteria.kind] if criteria.kind else _KINDS
    return Event.objects.filter(criteria.dates("at"), kind__in=kinds, chain__run__in=runs).order_by("-at", "-pk")


def replans(ids: list[int], *, with_failures: bool = False) -> list[Replan]:
    """`ids` are those of their events."""
    events = Event.objects.filter(pk__in=ids).select_related(
        "chain__run__task", "chain__run__project", "chain__run__requester"
    )
    departing = [event for event in events if event.kind == EventKind.PLAN_DEPARTED]
    found = _new_versions([event for event in events if event.kind != EventKind.PLAN_DEPARTED], with_failures)
    found += [
        _departure(each, e.chain.run) for e, each in zip(departing, departures(departing), strict=True) if e.chain.run
    ]
    return sorted(found, key=lambda each: each.at, reverse=True)


def _new_versions(events: list[Event], with_failures: bool) -> list[Replan]:
    named = {(event.chain.run_id, event.payload(VersionData).version) for event in events}
    near = Version.objects.filter(run__in={run for run, _ in named}, origin__in=[Origin.REPLAN, Origin.DRIFT])
    near = near.select_related("run__task", "run__project", "cause", "diff").order_by("-pk")
    made = [version for version in near if (version.run_id, version.number) in named]
    every = Version.objects.filter(run__in={version.run_id for version in made}).order_by("number")
    by_run = defaultdict(list)
    for version in every:
        by_run[version.run_id or 0].append(version)
    approvals = approvals_of(by_run)
    found = {v: _replan(v, ReplanOutcome.of(v.number, by_run[v.its_run.pk], approvals[v.its_run.pk])) for v in made}
    causes = {version: each.cause for version, each in found.items() if with_failures}
    failures = failures_by_version(causes, Event.objects.filter(chain__run__in=by_run))
    return [replace(each, failures=failures.get(version, ())) for version, each in found.items()]


def _about(run: Run) -> JsonObject:
    return {
        "run": run.pk,
        "task": title_of(run),
        "project": run.project.name,
        "status": RunStatus(run.status),
        "standing": run.get_outcome_display() or run.get_status_display(),
    }


def _departure(departed: Departed, run: Run) -> Replan:
    return Replan(
        **_about(run),
        version=departed.version,
        at=departed.at,
        is_stale=False,
        by=f"the agent of {run.requester.username}",
        cause=departed.cause,
        diff=None,
        outcome=ReplanOutcome(None, departed.allowed_by, ""),
        departure=departed,
    )


def _replan(version: Version, outcome: ReplanOutcome) -> Replan:
    return Replan(
        **_about(version.its_run),
        version=version.number,
        at=version.created_at,
        is_stale=version.origin == Origin.DRIFT,
        by=version.by,
        cause=if_kept(Cause, version.cause and version.cause.value),
        diff=if_kept(PlanDiff, version.diff and version.diff.value),
        outcome=outcome,
    )
