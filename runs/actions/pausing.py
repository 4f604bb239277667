"""A pause that no person asked for."""

from runs.actions.change import Change
from runs.models import EventKind, RunStatus


def pause_for(c: Change, reason: str) -> None:
    """Pause a running run, and record why. Its worker then releases it, as after a person's pause."""
    if c.run.status == RunStatus.RUNNING and not c.run.is_paused:
        c.run.is_paused = True
        c.record(EventKind.RUN_PAUSED, error=reason)
