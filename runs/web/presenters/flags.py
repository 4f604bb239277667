"""What marks a step or a file on a page."""

from dataclasses import dataclass

from runs.engine.checks.findings import Finding
from runs.engine.plans.status import StepStatus
from runs.web.presenters.allowing import Offer
from runs.web.presenters.fixes import Fix

Badge = tuple[str, str]  # its words and its tone
STATUS_BADGES: dict[StepStatus, Badge] = {
    StepStatus.RUNNING: ("Running", "accent"),
    StepStatus.WAITING: ("Needs confirmation", "amber"),
    StepStatus.UNKNOWN: ("Outcome unknown", "amber"),
    StepStatus.SUCCEEDED: ("Done", "green"),
    StepStatus.FAILED: ("Failed", "red"),
    StepStatus.SKIPPED: ("Skipped", "grey"),
    StepStatus.CANCELLED: ("Not run", "grey"),
}


@dataclass(frozen=True)
class Flag:
    """A finding, and what can be done about it."""

    finding: Finding
    fixes: tuple[Fix, ...] = ()
    can_pick_file: bool = False
    offer: Offer | None = None  # the line of the policy that would allow it
    is_overridden: bool = False
