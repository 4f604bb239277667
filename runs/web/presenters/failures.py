"""The failed steps because of which a version was made, with what they gave. All of it is read from the record."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from django.db.models import F, QuerySet

from runs import projects
from runs.engine.toolkit.display import Format
from runs.engine.toolkit.tool import Tool
from runs.models import Cause, Event, EventKind, Version
from runs.state.events import LoadedEvent, entries, events_of
from runs.state.history import cause_of
from runs.web.presenters.outputs import IN_A_LIST, Output, output_in_event

_KINDS = (EventKind.STEP_STARTED, EventKind.STEP_FAILED)


@dataclass(frozen=True)
class Failure:
    step: int
    error: str  # its first line
    further_lines: str
    output: Output | None


def failures_behind(version: Version) -> list[Failure]:
    return failures_by_version({version: cause_of(version)}, events_of(version.its_run))[version]


def failures_by_version(
    causes: Mapping[Version, Cause | None], events: QuerySet[Event]
) -> dict[Version, list[Failure]]:
    """`events` are those of the versions' runs. A list is empty unless it has an output that the reader may see."""
    wanted = [(version, step) for version, cause in causes.items() if cause and cause.detail for step in cause.steps]
    of_step = defaultdict(list)
    for event in events.filter(kind__in=_KINDS).annotate(run=F("chain__run")).order_by("seq") if wanted else ():
        if not event.fields["data"].get("item"):  # an item of a loop is not the step
            of_step[event.run, event.fields["data"]["step"]].append(event)
    # The last of each kind, since a step can be tried in several previews before it runs.
    last = {
        (version, step, event.kind): event
        for version, step in wanted
        for event in of_step[version.run_id, step]
        if event.at <= version.created_at
    }
    loaded = dict(zip(last, entries(last.values(), only=("call", "output", "error"), restricted=True), strict=True))
    runs = {version.its_run.project_id: version.its_run for version, _ in wanted}
    catalogs = {project: projects.scope_of(run).catalog for project, run in runs.items()}
    found = defaultdict(list)
    for version, step in wanted:
        started, failed = (loaded.get((version, step, kind)) for kind in _KINDS)
        if failed:
            found[version].append(_failure(version.its_run.pk, started, failed, catalogs[version.its_run.project_id]))
    return {version: found[version] if any(each.output for each in found[version]) else [] for version in causes}


def _failure(run: int, started: LoadedEvent | None, failed: LoadedEvent, catalog: Mapping[str, Tool]) -> Failure:
    tool = catalog.get(started.data["tool"]) if started else None
    args = (started.data.get("call") or {}).get("args", {}) if started else {}
    output = output_in_event(run, failed, tool, args, IN_A_LIST)
    error, _, further_lines = (failed.data.get("error") or "").partition("\n")
    # A command's error goes on to quote its output.
    is_quoted = output is not None and output.display.format is Format.TERMINAL
    return Failure(failed.data["step"], error, "" if is_quoted else further_lines, output)
