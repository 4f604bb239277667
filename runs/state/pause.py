"""Whether all runs are paused."""

from dataclasses import dataclass
from datetime import datetime

from runs.engine.values import as_text
from runs.models import Pause


@dataclass(frozen=True)
class AllPaused:
    by: str
    since: datetime
    reason: str

    @property
    def denial(self) -> str:
        """For an outside agent's model."""
        said = f" The reason: {self.reason}" if self.reason else ""
        return f"An admin has paused all runs, so no call is allowed. Stop, and tell the person you work for.{said}"


def are_all_paused() -> bool:
    return Pause.objects.exists()


def current_pause() -> AllPaused | None:
    row = Pause.objects.select_related("reason").first()
    return AllPaused(row.by, row.since, as_text(row.reason.value) if row.reason else "") if row else None
