"""What actions require of a run's state, and of the text that people give them."""

from runs.access import Right, require
from runs.audit.ledger import Person
from runs.engine.checks.findings import Finding, Report
from runs.engine.plans.status import UNSETTLED
from runs.engine.policy.schema import Effect
from runs.engine.text import repair, unix_lines
from runs.errors import Blocked, Conflict, Forbidden, Refusal, Stale, TooLarge
from runs.models import Run, RunStatus, Step, Version
from runs.models.sight import Sight
from runs.state.seen import changes_since
from runs.state.workspaces import why_it_waits

MAX_TEXT = 20_000


def typed_text(text: str, what: str, *, required: bool = False) -> str:
    """A task, comment or reason, within its limit."""
    text = repair(unix_lines(text)).strip()
    if required and not text:
        raise Refusal(f"empty_{what}", f"The {what} is empty. Write one first.")
    if len(text) > MAX_TEXT:
        raise TooLarge(f"{what}_too_long", f"The {what} has {len(text):,} characters; the limit is {MAX_TEXT:,}.")
    return text


def wrong_state(run: Run, wanted: str) -> Conflict:
    state = {
        RunStatus.PLANNING: "is being planned",
        RunStatus.REVIEW: "is under review",
        RunStatus.RUNNING: "is already running",
        RunStatus.WAITING: "has already started",
        RunStatus.SUCCEEDED: "has already succeeded",
        RunStatus.FAILED: "has failed",
        RunStatus.EXPIRED: "has expired",
    }.get(RunStatus(run.status), f"was {run.status}")
    if run.awaits_start:
        state = "waits for someone to start it"
    elif run.open_question:
        state = "waits for the answer to the planner's question"
    elif run.is_previewing and run.status == RunStatus.PLANNING:
        state = "is being previewed"
    return Conflict("wrong_state", f"Run {run.pk} {state}, so it cannot be {wanted}.")


def require_workspace(run: Run, wanted: str) -> None:
    """Refuse what would look at the run's files, or let it go on, while its project has another workspace."""
    if reason := why_it_waits(run):
        raise Conflict("other_workspace", f"Run {run.pk} cannot be {wanted} now. {reason}")


def under_review(run: Run, number: int, wanted: str) -> Version:
    """The version that the person saw, if it is still the one to decide on."""
    if run.status != RunStatus.REVIEW or run.version is None:
        raise wrong_state(run, wanted)
    return _as_seen(run, run.version, number, wanted)


def require_plan_shown(run: Run, sight: Sight) -> None:
    if run.version and not sight.sees_version(run.version.number):
        raise Forbidden("plan_hidden", f"The plan of run {run.pk} is hidden until approval, so you cannot edit it.")


def editable(run: Run, number: int | None = None, wanted: str = "edited") -> Version:
    """The version that may be edited: one under review, or paused with no step running or unknown."""
    require_plan_shown(run, run.sight)
    if run.is_paused and (busy := Step.with_items.filter(run=run, status__in=UNSETTLED).first()):
        raise Conflict("wrong_state", f"Step {busy.number} is {busy.status}. The plan can change once it is settled.")
    if run.applying_to:
        raise Conflict("wrong_state", f"Run {run.pk} is applying its changes. The plan can change once it has.")
    if run.status in (RunStatus.RUNNING, RunStatus.WAITING) and run.version and not run.is_editable:
        raise Conflict("wrong_state", f"Run {run.pk} has started. It can be {wanted} only while it is paused.")
    if not run.is_editable or run.version is None:
        raise wrong_state(run, wanted)
    require_workspace(run, wanted)
    return run.version if number is None else _as_seen(run, run.version, number, wanted)


def findings_to_override(
    person: Person, run: Run, report: Report, allowed: set[Finding], reason: str, subject: str
) -> list[Finding]:
    """The findings that an approval overrides. Empty if `allowed`, from earlier overrides, covers them all."""
    if reason:
        require(person.user, Right.OVERRIDE, run)
    if denied := report.having(Effect.DENY):
        raise Blocked(f"The {subject} is blocked. {denied[0].with_step}", report.findings)
    wanted = [finding for finding in report.having(Effect.OVERRIDE) if finding not in allowed]
    if wanted and not reason:
        message = f"The {subject} needs an admin's override, with a reason. {wanted[0].with_step}"
        raise Blocked(message, report.findings)
    return wanted and report.having(Effect.OVERRIDE)


def require_seen(run: Run, number: int | None, wanted: str) -> None:
    """Refuse a decision on a run under way if the person saw a version other than the current one."""
    if number is not None and run.version is not None:
        _as_seen(run, run.version, number, wanted)


def _as_seen(run: Run, current: Version, number: int, wanted: str) -> Version:
    if current.number != number:
        reasons, diff = changes_since(run, number)
        had = f"version {number}" if number else "no plan yet"
        message = f"Nothing was {wanted}: you had {had}, and {current.by} has saved version {current.number}. {reasons}"
        raise Stale(message.strip(), current.number, diff, restricted_in=run.project_id if run.wants_preview else None)
    return current
