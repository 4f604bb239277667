"""The planner's own reads and searches. They are `tool.*` events that belong to no step."""

from django.db.models import QuerySet

from runs.models import Event, EventKind, Run
from runs.models.payloads import PlaceData
from runs.state.events import PLANNING_REQUESTS, LoadedEvent, entries, events_of
from runs.state.searches import CONTENT_OF_CALLS, NESTED, NestedCall, calls_in


def _of_planner(events: QuerySet[Event]) -> list[Event]:
    return [event for event in events if event.payload(PlaceData).step is None]


def current_look(run: Run, *kinds: EventKind) -> list[LoadedEvent]:
    """Those for the plan that is being written. What was read for an earlier plan may have changed since."""
    asked = events_of(run, *PLANNING_REQUESTS, EventKind.PLANNER_ANSWERED).last()
    return entries(_of_planner(events_of(run, *kinds).filter(seq__gt=asked.seq if asked else 0)), restricted=True)


def looked_at(run: Run) -> list[NestedCall]:
    """The calls for all of the run's plans. They are restricted content: the caller decides who may see them."""
    return calls_in(entries(_of_planner(events_of(run, *NESTED)), only=CONTENT_OF_CALLS, restricted=True))
