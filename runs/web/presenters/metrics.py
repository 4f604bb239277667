"""The figures for Prometheus. All are read from the database, so every web process gives the same ones.

A label holds a project's name or one of agentui's own words, and never anything that a person or a model wrote.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.db.models import Count, Min, Sum
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from runs.models import Call, CallState, CallStatus, Heartbeat, Job, OutsideCall, Project, Queue, Run, RunStatus
from runs.models.notices import Notice
from runs.models.runs import LIVE
from runs.state.limits import DailyBudget
from runs.state.pause import are_all_paused

_TOKENS = ("input", "output", "cache_read", "cache_write")
_MICRO = 1_000_000
_Labels = TypeVar("_Labels", bound=tuple[str, ...])


class Figures(Collector):
    def collect(self) -> Iterator[Metric]:
        now, projects = timezone.now(), dict(Project.objects.values_list("pk", "name"))
        yield from _health()
        yield from _runs(projects, now)
        yield from _spending(projects)


def _gauge(name: str, meaning: str, labels: Sequence[str], values: Mapping[_Labels, float]) -> Metric:
    gauge = GaugeMetricFamily(f"agentui_{name}", meaning, labels=labels)
    for labelled, value in values.items():
        gauge.add_metric(labelled, value)
    return gauge


def _health() -> Iterator[Metric]:
    alive = {(duty,): is_done for duty, is_done in Heartbeat.by_duty().items()}
    queued = dict(Job.objects.values_list("message__key").annotate(Count("pk")))
    yield _gauge("worker_up", "1 while some worker does this duty.", ["duty"], alive)
    yield _gauge("jobs_queued", "Runs that wait for a worker.", ["queue"], {(q,): queued.get(q, 0) for q in Queue})
    yield GaugeMetricFamily("agentui_paused", "1 while all runs are paused.", are_all_paused())
    yield GaugeMetricFamily("agentui_notices_unsent", "Notifications still to be sent.", Notice.objects.count())


def _runs(projects: Mapping[int, str], now: datetime) -> Iterator[Metric]:
    """Every status is given, also with 0, so that an alert never meets a missing series."""
    rows = Run.objects.values_list("project", "status").annotate(Count("pk"), Min("status_since"))
    found = {(project, status): (count, (now - since).total_seconds()) for project, status, count, since in rows}
    every = {(name, s): found.get((pk, s), (0, 0)) for pk, name in projects.items() for s in RunStatus.values}
    labels = ["project", "status"]
    yield _gauge("runs", "Runs, by their status now.", labels, {key: count for key, (count, _) in every.items()})
    ages = {key: seconds for key, (_, seconds) in every.items() if key[1] in LIVE}
    yield _gauge("oldest_run_seconds", "The longest time that an unfinished run has had this status.", labels, ages)
    counted = OutsideCall.objects.values_list("run__project", "state").annotate(Count("pk"))
    calls = {(project, state): count for project, state, count in counted}
    by_state = {(name, s): calls.get((pk, s), 0) for pk, name in projects.items() for s in CallState.values}
    yield _gauge("outside_calls", "Calls of outside agents, by their state now.", ["project", "state"], by_state)


def _spending(projects: Mapping[int, str]) -> Iterator[Metric]:
    budget = DailyBudget.today()
    yield GaugeMetricFamily("agentui_daily_budget_usd", "What model calls may cost in a day.", budget.limit / _MICRO)
    yield GaugeMetricFamily("agentui_daily_spent_usd", "What they have cost since 00:00 UTC.", budget.spent / _MICRO)
    calls = CounterMetricFamily("agentui_model_calls", "Model calls that have ended.", labels=["project"])
    cost = CounterMetricFamily("agentui_model_cost_usd", "Their cost, where the price is known.", labels=["project"])
    tokens = CounterMetricFamily("agentui_model_tokens", "Their tokens.", labels=["project", "kind"])
    sums = {kind: Sum(f"{kind}_tokens") for kind in _TOKENS} | {"count": Count("pk"), "micro": Sum("cost", default=0)}
    ended = Call.objects.exclude(status=CallStatus.STARTED).values("run__project").annotate(**sums)
    totals: dict[int, Mapping[str, Any]] = {row["run__project"]: row for row in ended}
    for project, name in projects.items():
        total = totals.get(project) or dict.fromkeys(sums, 0)
        calls.add_metric([name], total["count"])
        cost.add_metric([name], total["micro"] / _MICRO)
        for kind in _TOKENS:
            tokens.add_metric([name, kind], total[kind])
    yield from (calls, cost, tokens)
