"""The one switch for all runs. Each function returns whether it changed anything."""

from runs.actions.guards import typed_text
from runs.actions.users import managing
from runs.audit.ledger import Actor
from runs.errors import TooLarge
from runs.models import EventKind, OutsideCall, Pause
from runs.models.outside import PENDING

LONGEST_REASON = 300  # it stands on every page


def pause_all(actor: Actor, reason: str = "") -> bool:
    reason = typed_text(reason, "reason")
    if len(reason) > LONGEST_REASON:
        raise TooLarge("reason_too_long", f"Nothing was paused: a reason has {LONGEST_REASON} characters at most.")
    with managing(actor) as ledger:
        if Pause.objects.exists():
            return False
        row = Pause.objects.create(by=actor.name, since=ledger.now, reason=ledger.keep(reason) if reason else None)
        ledger.record(EventKind.ALL_PAUSED, comment=row.reason)
        # The reaper then puts each through the gate, which denies it, so that no agent is left waiting.
        OutsideCall.objects.filter(state__in=PENDING).update(due_at=ledger.now)
        return True


def resume_all(actor: Actor) -> bool:
    """The reaper sends each run's next job by itself."""
    with managing(actor) as ledger:
        was_paused, _ = Pause.objects.all().delete()
        if was_paused:
            ledger.record(EventKind.ALL_RESUMED)
        return bool(was_paused)
