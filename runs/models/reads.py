"""The reads that most requests and jobs make. Each gives a list, and its SQL is built once."""

from django.db.models import QuerySet

from runs.engine.plans.status import StepStatus
from runs.models.kinds import Kind
from runs.models.prepared import query
from runs.models.record import Event
from runs.models.runs import Approval, Origin, Run, Version
from runs.models.steps import Attempt, Call, CallStatus, Step
from runs.models.users import User

RUN_DETAILS = ("requester", "task", "error", "chain", "version__source", "version__files", "version__author")


@query
def token_holder(digest: str) -> QuerySet[User]:
    return User.objects.filter(tokens__digest=digest, is_active=True)


@query
def run(run_id: int) -> QuerySet[Run]:
    return Run.objects.filter(pk=run_id).select_related(*RUN_DETAILS)


@query
def version(version_id: int) -> QuerySet[Version]:
    return Version.objects.filter(pk=version_id).select_related("source", "files")


@query
def drift_versions(run_id: int) -> QuerySet[Version]:
    return Version.objects.filter(run=run_id, origin=Origin.DRIFT).select_related("cause")


@query
def approvals(version_id: int | None) -> QuerySet[Approval]:
    return Approval.objects.filter(version=version_id).select_related("user", "findings", "overridden").order_by("pk")


@query
def steps(run_id: int) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id).select_related("attempt__call", "attempt__left").order_by("number")


@query
def steps_with_results(run_id: int) -> QuerySet[Step]:
    return Step.objects.filter(run=run_id).select_related("output", "error", "attempt__call", "attempt__confirmed_by")


@query
def unfinished_steps(run_id: int) -> QuerySet[Step]:
    unfinished = [StepStatus.PENDING, StepStatus.WAITING, StepStatus.RUNNING]
    return Step.objects.filter(run=run_id, status__in=unfinished).order_by("number")


@query
def attempts_that_left_files(run_id: int, version: int) -> QuerySet[Attempt]:
    attempts = Attempt.objects.filter(step__run=run_id, version=version).exclude(left=None)
    return attempts.select_related("left").order_by("started_at", "pk")


@query
def calls_under_way(run_id: int) -> QuerySet[Call]:
    return Call.objects.filter(run=run_id, status=CallStatus.STARTED)


@query
def ended_calls(run_id: int) -> QuerySet[Call]:
    return Call.objects.filter(run=run_id).exclude(status=CallStatus.STARTED).order_by("pk")


@query
def events(run_id: int, kind: Kind) -> QuerySet[Event]:
    return Event.objects.filter(chain__run=run_id, kind=kind).order_by("seq")
