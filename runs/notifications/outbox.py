"""Queues notifications, in the same transaction as the events that cause them."""

import hashlib
from collections.abc import Iterator
from datetime import timedelta

from django.utils import timezone

from runs.models import Event, EventKind, Run, RunStatus
from runs.models.notices import Notice, Occasion
from runs.models.payloads import StepData
from runs.notifications.addresses import addresses_of, might_be_any

LIFETIME = timedelta(days=3)
# Longer than any try, so a notice is taken again only if its sender died.
_CLAIM = timedelta(minutes=2)
_FIRST_PAUSE, _LONGEST_PAUSE = 5, 3_600
_ASKING = {EventKind.STEP_WAITING: Occasion.CONFIRMATION, EventKind.STEP_UNKNOWN: Occasion.UNKNOWN}
_NEW_QUESTION = (EventKind.PLANNER_ASKED, EventKind.PLANNER_DISCLOSED)


def queue_notices(run: Run, events: list[Event]) -> None:
    """Queue the notices for one transaction's events. No query is made unless there is something to tell."""
    if not might_be_any():
        return
    last = events[-1]
    Notice.objects.bulk_create(
        Notice(
            target=address.name,
            key="msg_" + hashlib.sha256(f"{last.hash} {occasion}".encode()).hexdigest()[:32],
            run=run,
            occasion=occasion,
            at=last.at,
            status=run.status,
            version=run.version.number if run.version else None,
            steps=steps,
            due_at=last.at,
        )
        for occasion, steps in _occasions(run, events)
        for address in addresses_of(run.project.name)
    )


def _occasions(run: Run, events: list[Event]) -> Iterator[tuple[Occasion, list[int]]]:
    for kind, occasion in _ASKING.items():
        asked = (event.payload(StepData) for event in events if event.kind == kind)
        if steps := [each.step for each in asked if not each.item]:  # a loop asks once for all its items
            yield occasion, steps
    if held := [event.payload(StepData).step for event in events if _has_stopped_for_a_hold(event)]:
        yield Occasion.HELD, held
    if any(event.kind == EventKind.DOCUMENT_PROPOSED for event in events):
        yield Occasion.REVIEW, []
    elif any(event.kind == EventKind.PLAN_DEPARTED for event in events):
        yield Occasion.DEPARTURE, []
    if run.is_paused and any(map(_is_pause_by_system, events)):
        yield Occasion.PAUSED, []
    if run.open_question and any(event.kind in _NEW_QUESTION for event in events):
        yield Occasion.QUESTION, []
    if run.status_since != events[-1].at:
        return
    if run.has_ended:
        yield Occasion(f"run.{run.status}"), []
    # Whoever tests a judge is looking at the page, and the plan has not changed.
    elif (run.status == RunStatus.REVIEW or run.awaits_start) and all(
        event.kind != EventKind.JUDGE_TESTED for event in events
    ):
        yield Occasion.REVIEW, []


def _has_stopped_for_a_hold(event: Event) -> bool:
    return event.kind == EventKind.SEARCH_HELD and event.fields["via"] == "system"


def _is_pause_by_system(event: Event) -> bool:
    return event.kind in (EventKind.RUN_PAUSED, EventKind.RUN_RESTORED) and event.fields["via"] == "system"


def claim_notice(target: str) -> Notice | None:
    """Claim the target's oldest notice that is due. If several hosts try at once, only one gets it."""
    now = timezone.now()
    while notice := Notice.objects.filter(target=target, due_at__lte=now).order_by("pk").first():
        seen = Notice.objects.filter(pk=notice.pk, tries=notice.tries)
        notice.tries += 1
        if seen.update(tries=notice.tries, due_at=now + _CLAIM):
            return notice
    return None


def postpone(notice: Notice) -> int:
    """Schedule the next try, and return the seconds until then."""
    seconds: int = min(_FIRST_PAUSE * 3 ** (notice.tries - 1), _LONGEST_PAUSE)
    Notice.objects.filter(pk=notice.pk, tries=notice.tries).update(due_at=timezone.now() + timedelta(seconds=seconds))
    return seconds


def drop_old(target: str) -> int:
    return Notice.objects.filter(target=target, at__lte=timezone.now() - LIFETIME).delete()[0]
