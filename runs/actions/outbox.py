"""Notifications, queued in the transaction that gives cause for them."""

from runs.models import Event, Run


def queue_notices(run: Run, events: list[Event]) -> None:
    pass
