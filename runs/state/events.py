"""A run's events, with their content put back in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TypeVar

from django.db.models import QuerySet
from pydantic import TypeAdapter, ValidationError

from runs.engine.values import Json, JsonObject
from runs.models import Content, Event, EventKind, Run
from runs.models.payloads import Shape, VersionData

# The planner was asked for a new version, and the old one is back in review.
SAME_VERSION = (EventKind.PLAN_UNCHANGED, EventKind.REVISION_FAILED)
PLANNING_REQUESTS = (EventKind.REVISION_REQUESTED, EventKind.RUN_REPLANNING, EventKind.JUDGE_REQUESTED)

_T = TypeVar("_T")
_adapter: Callable[..., TypeAdapter[Json]] = cache(TypeAdapter)


@dataclass(frozen=True)
class LoadedEvent:
    seq: int
    at: datetime
    actor: str
    via: str
    kind: str
    data: JsonObject
    hash: str

    def payload(self, shape: type[Shape]) -> Shape:
        return shape.model_validate(self.data)


def entries(
    events: Iterable[Event], *, only: Iterable[str] | None = None, restricted: bool = False
) -> list[LoadedEvent]:
    """The events with their content. `only` names the content to load, since outputs and prompts can be large.

    `restricted` adds the restricted content that the reader may see. Other content that is hidden from them is None.
    """
    events, names = list(events), None if only is None else set(only)
    named_by = (_content_named_by(event, restricted).items() for event in events)
    wanted = [{name: digest for name, digest in each if names is None or name in names} for each in named_by]
    contents = Content.objects.in_bulk([digest for each in wanted for digest in each.values() if digest])
    return [
        LoadedEvent(
            seq=event.seq,
            at=event.at,
            actor=event.actor,
            via=event.fields["via"],
            kind=event.kind,
            data=event.fields["data"] | {n: contents[d].value if d in contents else None for n, d in named.items()},
            hash=event.hash,
        )
        for event, named in zip(events, wanted, strict=True)
    ]


def _content_named_by(event: Event, restricted: bool) -> dict[str, str | None]:
    """The digests by name, with None for what is hidden."""
    sight, fields = event.sight, event.fields
    named = {name: each if sight.sees_content(event.seq, name) else None for name, each in fields["content"].items()}
    return named | (fields.get("restricted", {}) if restricted and sight.sees_restricted(fields) else {})


def events_of(run: Run, *kinds: EventKind) -> QuerySet[Event]:
    events = Event.objects.filter(chain__run=run).order_by("seq")
    if not run.sight.restricted:
        # Loaded through the run, they have its sight. That says nothing of the events that have been added since.
        events = run.chain.events.filter(seq__lte=run.chain.seq).order_by("seq")
    return events.filter(kind__in=kinds) if kinds else events


def latest(run: Run, *kinds: EventKind) -> LoadedEvent | None:
    return next(iter(entries(events_of(run, *kinds).reverse()[:1])), None)


def last_started_version(run: Run) -> int:
    """The number of the version that was last set running, or 0 if none has been."""
    started = events_of(run, EventKind.RUN_STARTED).last()
    return started.payload(VersionData).version if started else 0


def is_revising_paused_run(run: Run) -> bool:
    """For a run that is being planned: whether it was paused when a person asked for this revision."""
    asked = events_of(run, *PLANNING_REQUESTS).last()
    if run.version is None or asked is None or asked.kind != EventKind.REVISION_REQUESTED:
        return False
    return run.version.number == last_started_version(run)


def if_kept(shape: type[_T], value: Json) -> _T | None:
    """The content as that type, or None if it has been removed."""
    try:
        kept: _T = _adapter(shape).validate_python(value)
    except ValidationError:
        return None
    return kept
