"""Records the progress of a run's steps, for the worker that executes it."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from runs import projects
from runs.actions.change import Change
from runs.actions.replanning import Recheck, after_failure, back_to_review, failure_of
from runs.actions.versions import to_review
from runs.engine.checks.approvers import guarded_changes
from runs.engine.checks.findings import groups_in
from runs.engine.cuts import Cut, cut_in
from runs.engine.plans.status import StepStatus
from runs.engine.schedule import Outlook
from runs.engine.toolkit.changes import Drafted
from runs.engine.values import Json, JsonObject, counted, shorten
from runs.models import Attempt, Cause, Content, EventKind, ResolvedCall, Run, RunOutcome, RunStatus, Step, StoredFile
from runs.models.previews import change_set_in
from runs.state.history import RunHistory
from runs.state.items import item_rows
from runs.state.outcomes import gaps_in

MAX_CRASHES = 3
_CHANGED_FILES = "The command changed files. They reach the workspace only if you confirm them."
_ENDED = ("status", "retries", "output", "output_is_cut", "error", "finished_at", "sleeps_until", "place")
_KINDS = {
    StepStatus.SUCCEEDED: EventKind.STEP_SUCCEEDED,
    StepStatus.FAILED: EventKind.STEP_FAILED,
    StepStatus.UNKNOWN: EventKind.STEP_UNKNOWN,
    StepStatus.PENDING: EventKind.STEP_INTERRUPTED,
    StepStatus.CANCELLED: EventKind.STEP_CANCELLED,
}


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended. PENDING means that it changed nothing and may run again.

    WAITING means that its changes are on a draft, and wait for a person to confirm them.
    """

    status: StepStatus
    error: str | None = None
    output: Json = None
    has_output: bool = False
    is_cut: bool = False
    noted_cut: Cut | None = None  # one that the output does not tell of
    is_verbatim: bool = False  # the output holds text such as `[secret]` that is its own, and hides nothing
    files: Mapping[str, str] = field(default_factory=dict)  # see Attempt.file_hashes
    drafted: Drafted = field(default_factory=Drafted)  # the changes to keep that have not been applied
    at: datetime = field(default_factory=timezone.now)


def _named(step: Step) -> JsonObject:
    named = step.named | {"attempt": step.attempt.number if step.attempt else 0}
    return named | {"preview": step.preview.number} if step.preview else named


def _record(c: Change, step: Step, kind: EventKind, data: JsonObject, **content: Json) -> None:
    """Nobody has approved what a preview's step reads and gives, so that content is restricted."""
    if step.preview_id:
        c.record(kind, _named(step) | data, content)
    else:
        c.record(kind, _named(step) | data, **content)


@dataclass(frozen=True)
class Intent:
    """What an attempt is to do."""

    version: int
    tool: str
    resolved: ResolvedCall
    side_effect: bool
    on_draft: bool

    @property
    def named(self) -> JsonObject:
        """How events name it."""
        if (items := self.resolved.items) is None:
            return {"tool": self.tool}
        return {"tool": self.tool, "items": len(items), "kept": sum(item.is_kept for item in items)}


def _new_attempt(c: Change, step: Step, intent: Intent) -> Attempt:
    number = step.attempt.number + 1 if step.attempt else 1
    attempt = Attempt(
        step_id=step.pk,
        number=number,
        version=intent.version,
        tool=intent.tool,
        side_effect=intent.side_effect,
        on_draft=intent.on_draft,
    )
    attempt.call = c.keep(intent.resolved.model_dump())
    return attempt


def keep_draft(c: Change, attempt: Attempt, drafted: Drafted, held_output: Json = None) -> Content:
    """Store what the attempt has changed on its draft, with the bytes from before and after."""
    files = (StoredFile(run=c.run, hash=digest, data=data) for digest, data in drafted.contents.items())
    StoredFile.objects.bulk_create(files, ignore_conflicts=True, batch_size=50)
    attempt.changes = changes = c.keep(drafted.changes.model_dump())
    attempt.held_output = None if held_output is None else c.keep(held_output)
    attempt.save(update_fields=["changes", "held_output"])
    return changes


def save_items(rows: Collection[Step]) -> None:
    """Save the items that a loop has taken over, and those that must run again. The loop's own event lists them."""
    for row in rows:
        if row.pk and row.status == StepStatus.PENDING:
            row.save(update_fields=_ENDED)
    Step.with_items.bulk_create(row for row in rows if row.pk is None and row.status != StepStatus.PENDING)


def ask_person(c: Change, step: Step, intent: Intent, held: Outcome | None = None) -> None:
    """`held` is the outcome of a step that has already run on a draft, if it is the changes that need confirming."""
    attempt = _new_attempt(c, step, intent)
    attempt.awaited_groups = list(intent.resolved.groups)
    attempt.save()
    if held:
        keep_draft(c, attempt, held.drafted, held.output)
    step.status, step.attempt = StepStatus.WAITING, attempt
    step.save(update_fields=["status", "attempt"])
    content = {"call": attempt.call, "changes": attempt.changes, "output": attempt.held_output}
    _record(c, step, EventKind.STEP_WAITING, intent.named, **content)


def start(c: Change, step: Step, intent: Intent) -> None:
    if step.pk is None:  # an item gets its row only now
        step.save()
    attempt = last = step.attempt
    # A confirmed attempt starts as itself. A later one with the same values keeps its confirmation.
    if attempt is None or attempt.started_at or not intent.resolved.reasons:
        attempt = _new_attempt(c, step, intent)
        attempt.confirmed_by_id = last.confirmed_by_id if last and intent.resolved.reasons else None
    attempt.started_at = c.now
    if attempt is last:
        attempt.save(update_fields=["started_at"])
    else:
        attempt.save()
    step.status, step.attempt, step.error = StepStatus.RUNNING, attempt, None
    step.save(update_fields=["status", "attempt", "error"])
    _record(c, step, EventKind.STEP_STARTED, intent.named | {"side_effect": intent.side_effect}, call=attempt.call)


def finish(c: Change, step: Step, outcome: Outcome) -> None:
    status, attempt = outcome.status, step.attempt
    is_unfinished = status in (StepStatus.PENDING, StepStatus.WAITING)
    if is_unfinished and (c.run.has_ended or (step.preview and not step.preview.is_still_running())):
        status = StepStatus.CANCELLED
    if status is StepStatus.WAITING and attempt:
        resolved = _about_changes(c, step, attempt, outcome.drafted)
        ask_person(c, step, Intent(attempt.version, attempt.tool, resolved, attempt.side_effect, True), outcome)
        return
    is_retry = status is StepStatus.PENDING and outcome.error is not None
    step.retries += is_retry
    step.status, step.output_is_cut, step.sleeps_until = status, outcome.is_cut, None
    step.output = c.keep(outcome.output) if outcome.has_output else None
    step.error = c.keep(outcome.error) if outcome.error else None
    step.finished_at = None if status in (StepStatus.PENDING, StepStatus.UNKNOWN) else outcome.at
    step.place = c.chain.seq
    step.save(update_fields=_ENDED if step.pk else None)
    has_changes = outcome.drafted.changes.items or outcome.drafted.changes.dropped
    changes = (
        keep_draft(c, attempt, outcome.drafted) if attempt and has_changes and status is StepStatus.SUCCEEDED else None
    )
    file_hashes = c.keep(dict(outcome.files)) if outcome.files else None
    if step.attempt and file_hashes:
        step.attempt.file_hashes = file_hashes
        step.attempt.save(update_fields=["file_hashes"])
    kind = EventKind.STEP_RETRYING if is_retry else _KINDS[status]
    data: JsonObject = {"verbatim": True} if outcome.is_verbatim else {}
    if attempt and status is StepStatus.SUCCEEDED and (cut := _cut_of(attempt, outcome)):
        attempt.cut = data["cut"] = cut
        attempt.save(update_fields=["cut"])
    _record(c, step, kind, data, output=step.output, error=step.error, files=file_hashes, changes=changes)
    if status is StepStatus.SUCCEEDED:
        c.run.crashes = 0


def _about_changes(c: Change, step: Step, attempt: Attempt, drafted: Drafted) -> ResolvedCall:
    """The attempt's call, with why its changes wait for a person, and for which groups."""
    policy, call = projects.policy_file(c.run.project).policy, attempt.resolved
    guarded = list(guarded_changes(step.number, attempt.tool, drafted.changes.paths, policy))
    reasons = [each.message for each in guarded] or [_CHANGED_FILES]
    groups = sorted({*call.groups, *groups_in(guarded)})
    return call.model_copy(update={"reasons": tuple(reasons), "groups": tuple(groups)})


def _cut_of(attempt: Attempt, outcome: Outcome) -> Cut | None:
    return outcome.noted_cut or (Cut.TOO_LONG if outcome.is_cut else cut_in(attempt.tool, outcome.output))


def record_late(c: Change, step: Step, outcome: Outcome) -> None:
    """Record a side effect that ended after its worker lost the run. This only informs whoever settles it."""
    c.record(
        EventKind.STEP_LATE, _named(step) | {"outcome": outcome.status}, output=outcome.output, error=outcome.error
    )


def recover(c: Change) -> None:
    """Settle the steps that a dead worker left running."""
    keeps_dying = c.run.crashes >= MAX_CRASHES and c.run.status == RunStatus.RUNNING
    running = Step.with_items.filter(run=c.run, status=StepStatus.RUNNING)
    for step in running.select_related("attempt").order_by("number", "item"):
        if step.sleeps_until and not (keeps_dying or c.run.has_ended):
            continue
        if outcome := _outcome_after_crash(c.run, step):
            finish(c, step, outcome)
    _recover_preview(c)
    if keeps_dying:
        c.run.is_paused = True
        c.move(RunStatus.WAITING)
        c.record(EventKind.RUN_PAUSED, error=_keeps_dying(c.run))


def _keeps_dying(run: Run) -> str:
    return f"Its worker died {run.crashes} times in a row with no progress. The server's log may say why."


def _recover_preview(c: Change) -> None:
    """A preview's steps have changed nothing, so they run again, unless they seem to be what kills the worker."""
    gives_up = c.run.is_previewing and c.run.crashes >= MAX_CRASHES
    outcome = Outcome(StepStatus.FAILED, _keeps_dying(c.run)) if gives_up else Outcome(StepStatus.PENDING)
    running = Step.with_items.filter(preview__run=c.run, status=StepStatus.RUNNING)
    for step in running.select_related("attempt", "preview").order_by("number", "item"):
        finish(c, step, outcome)
    if gives_up:
        c.stop_preview()
        to_review(c)


def _outcome_after_crash(run: Run, step: Step) -> Outcome | None:
    """None if the step's changes are half applied. They are completed first."""
    attempt = step.attempt
    if attempt and attempt.side_effect and not attempt.on_draft:
        return Outcome(StepStatus.UNKNOWN, "The worker stopped while this step was under way.")
    if attempt is None or (applied := run.applied.filter(attempt=attempt).first()) is None:
        return Outcome(StepStatus.PENDING)
    if applied.applied_at is None:
        return None
    made, doubt = change_set_in(applied.changes), None
    if missing := set(change_set_in(attempt.changes).paths) - set(made.paths):
        doubt = not_applied(missing)
    elif run.plan.by_id[step.number].expect and attempt.resolved.items is None:
        doubt = "Its changes were applied, but the worker stopped before its expectation was judged."
    output = attempt.held_output and attempt.held_output.value
    status = StepStatus.UNKNOWN if doubt else StepStatus.SUCCEEDED
    return Outcome(status, doubt, output, has_output=True, files=made.fingerprints_after)


def not_applied(paths: Collection[str]) -> str:
    listed = shorten(", ".join(f"`{path}`" for path in sorted(paths)), 500)
    return f"The other changes were applied, but not those to {listed}, which changed or became unwritable meanwhile."


def with_unknown_items(count: int) -> Outcome:
    """How a loop ends while a person has some of its items to settle."""
    return Outcome(StepStatus.UNKNOWN, f"The outcome of {counted(count, 'item')} is unknown.")


def _stop_loops_in_doubt(c: Change) -> bool:
    """Whether any loop has unknown items. After a crash it may not have got far enough again to say so itself.

    They are settled before the plan changes, because a new version's loop would run them again.
    """
    unknown = Counter(item_rows(c.run).filter(status=StepStatus.UNKNOWN).values_list("number", flat=True))
    for loop in c.run.steps.filter(number__in=unknown).exclude(status=StepStatus.UNKNOWN).order_by("number"):
        finish(c, loop, with_unknown_items(unknown[loop.number]))
    return bool(unknown)


def may_go_back_to_review(run: Run, outlook: Outlook) -> bool:
    """Whether `conclude` needs the answer of `recheck_if_stale`."""
    if run.is_paused:
        return False
    return outlook is Outlook.HELD or (outlook is Outlook.FAILED and bool(projects.policy_file(run.project).error))


def recheck_if_stale(run: Run, outlook: Outlook) -> Recheck | None:
    """It reads files, so it is called outside the lock, once the results of all steps are committed."""
    scope = projects.scope_of(run)
    if outlook is Outlook.FAILED:
        cause = Cause(trigger="policy", detail=scope.policy_file.error) if scope.policy_file.error else None
    else:
        # Judged again: the last step may have been what changed the file, or the last side effect.
        cause = RunHistory(run, scope).staleness()
    return Recheck.of(run, scope, cause) if cause else None


def succeed(c: Change, **content: Json) -> None:
    missing = [gap.text for gap in gaps_in([c.run])[c.run.pk]]
    c.end(RunStatus.SUCCEEDED, outcome=RunOutcome.PARTLY_DONE if missing else RunOutcome.DONE)
    c.record(EventKind.RUN_SUCCEEDED, {"outcome": c.run.outcome}, missing=missing or None, **content)


def conclude(c: Change, outlook: Outlook, recheck: Recheck | None) -> None:
    """Decide what becomes of a run in which no step is running and none can start."""
    if outlook is Outlook.DONE:
        succeed(c)
    elif _stop_loops_in_doubt(c) or outlook is Outlook.NEEDS_PERSON or c.run.is_paused:
        c.move(RunStatus.WAITING)
        c.record(EventKind.RUN_WAITING)
    elif outlook is Outlook.FAILED and (failure := failure_of(c.run)):
        after_failure(c, failure, recheck)
    elif recheck:
        back_to_review(c, recheck)
    else:
        c.wake()
