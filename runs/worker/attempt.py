"""Running one attempt at a step, and saying truthfully how it ended."""

import asyncio
import logging
from dataclasses import replace
from functools import partial

from runs.actions.applying import commit_step
from runs.actions.leases import LeaseLost
from runs.actions.steps import Outcome, not_applied
from runs.engine.checks.approvers import unnamed_guarded_changes
from runs.engine.checks.findings import groups_in
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.previews import changed_path_findings, rules_after
from runs.engine.llm.model import ModelError, Unavailable
from runs.engine.llm.waiting import tool_timeout
from runs.engine.marks import holds_gap, holds_mark
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.changes import Drafted
from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.errors import Outdated, ToolError, Unanswered
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.workspace import TargetChanged
from runs.engine.tools.expect import unmet
from runs.engine.values import Json, bounded, dumps, storable
from runs.models import Attempt
from runs.worker.applying import apply_changes
from runs.worker.context import Context, Paused
from runs.worker.dispatch import Dispatch
from runs.worker.model_calls import pause_run
from runs.worker.writer import Writer

logger = logging.getLogger("agentui")
# A deeper output is kept as JSON text: serialisers, ours and the clients', give up on deep nesting.
_MAX_DEPTH = 64
_RETRIES = 2
_LOST_RACES = 20
_FIRST_PAUSE = 0.25


async def run_attempt(move: Dispatch, context: Context, writer: Writer, attempt: Attempt, retries: int) -> Outcome:
    """Run the tool, apply its changes and judge its output. `retries` counts earlier temporary errors."""
    call = move.call
    tool, expect = call.tool, None if call.is_loop else call.step.expect  # a loop's is judged for each item
    # A worker that froze after committing the start may have been replaced by now.
    if tool.side_effect and not writer.lease.is_valid:
        return Outcome(StepStatus.PENDING)
    may_retry = not tool.side_effect and retries < _RETRIES

    def in_doubt(message: str) -> Outcome:
        return Outcome(StepStatus.UNKNOWN if context.is_irrevocable else StepStatus.FAILED, message)

    try:
        outcome = move.held or await _call(call, context)
        if outcome.drafted.changes.items and not context.preview:
            outcome = await _apply(move, outcome, context, writer, attempt)
    except (TargetChanged, Outdated) as error:
        # Nothing was done. The next attempt is checked anew, and asks a person if the diff was ever shown.
        return Outcome(StepStatus.PENDING if retries < _LOST_RACES else StepStatus.FAILED, str(error))
    except Paused:
        return Outcome(StepStatus.PENDING)
    except Unanswered as error:
        return await _retry(str(error), retries) if may_retry else in_doubt(str(error))
    except ToolError as error:
        if error.retryable and may_retry:
            return await _retry(str(error), retries, error.retry_after)
        kept = Outcome(StepStatus.FAILED) if error.output is None else _with_output(error.output, context)
        return replace(kept, status=StepStatus.FAILED, error=str(error))
    except Unavailable as error:
        paused = await _without_model(error, context, writer)
        return in_doubt(str(error)) if context.is_irrevocable else paused
    except ModelError as error:  # `ask` has done its own retries
        return Outcome(StepStatus.FAILED, str(error))
    except TimeoutError:
        message = f"`{tool.name}` did not finish within {tool.timeout:g} seconds."
        return await _retry(message, retries) if may_retry else in_doubt(message)
    except LeaseLost:
        return in_doubt("The worker lost the run.")
    except BaseException as error:
        # A tool's own SystemExit would stop the loop, and its own CancelledError would have it run again.
        if isinstance(error, asyncio.CancelledError) and _was_told_to_stop():
            raise
        logger.exception("Step %s of run %s broke.", call.step.id, writer.lease.run_id)
        return in_doubt(f"`{tool.name}` broke unexpectedly: {type(error).__name__}: {error}")

    if outcome.status is not StepStatus.SUCCEEDED:
        return outcome
    context.has_acted = True
    try:
        shortfall = await unmet(expect, outcome.output, context.ask) if expect else None
    except asyncio.CancelledError:
        if not context.is_irrevocable:
            raise
        shortfall = "The expectation was not judged, because the run was stopped."
    except (ModelError, LeaseLost) as error:
        if isinstance(error, Unavailable):
            if context.is_irrevocable:
                # It cannot be run again, and nothing says that it failed, so a person judges it instead of the model.
                return replace(outcome, status=StepStatus.UNKNOWN, error=f"The model could not be asked. {error}")
            return await _without_model(error, context, writer)
        shortfall = f"The expectation could not be judged. {error}"
    except Exception as error:
        logger.exception("The expectation of step %s of run %s broke.", call.step.id, writer.lease.run_id)
        shortfall = f"The expectation could not be judged ({type(error).__name__})."
    if shortfall:
        done = " What the step changed stays changed." if context.is_irrevocable else ""
        return replace(outcome, status=StepStatus.FAILED, error=shortfall + done)
    return outcome


async def _call(call: PlannedCall, context: Context) -> Outcome:
    tool, workspace = call.tool, context.workspace
    async with tool_timeout(tool.timeout):
        # A file that the plan could not name is fingerprinted as it is read, so that a later change shows.
        # A side effect that runs directly is over by then, so what it read, such as the source of a copy, is left out.
        is_late_read = (call.item or call.step.sources) and (context.preview is not None or not tool.side_effect)
        files = await _states(call, Access.READ) if is_late_read else {}
        try:
            result = await tool.call(call.sent, context)
        finally:
            if isinstance(workspace, Draft) and workspace.resources and not context.preview:
                await asyncio.to_thread(workspace.resources.close)
    drafted, written = (workspace.drafted, workspace.written) if isinstance(workspace, Draft) else (Drafted(), {})
    for path in written:
        if storable(path, context.mask) != path:
            raise ToolError(
                f"The name of `{context.mask(path)}` holds a secret or is not Unicode, so it cannot be kept."
            )
    written = await _states(call, Access.WRITE) | written
    outcome = await asyncio.to_thread(_with_output, result, context)
    return replace(outcome, files=context.read | files | written, drafted=drafted, noted_cut=context.cut)


async def _apply(move: Dispatch, outcome: Outcome, context: Context, writer: Writer, attempt: Attempt) -> Outcome:
    """Outside a preview, a step's changes go into the workspace as soon as it ends, if the policy allows them all."""
    call, drafted = move.call, outcome.drafted
    scope = await asyncio.to_thread(context.current_scope)
    workspace = scope.workspace
    found = changed_path_findings(call, drafted.changes, rules_after(workspace.rules, drafted.changes))
    if refused := await asyncio.to_thread(next, found, None):
        raise ToolError(f"Its changes were refused, and nothing was changed. {refused.message}", output=outcome.output)
    if await asyncio.to_thread(_must_be_confirmed, move, drafted, scope.policy):
        # An item's changes join those of its loop, which asks about them all at once.
        return replace(outcome, status=StepStatus.SUCCEEDED if call.item else StepStatus.WAITING, files={})
    context.is_irrevocable = True
    commit = partial(commit_step, attempt=attempt, drafted=drafted, output=outcome.output)
    made = await apply_changes(writer, workspace, drafted, commit)
    if missing := set(drafted.changes.paths) - set(made.paths):
        return Outcome(StepStatus.UNKNOWN, not_applied(missing))
    return replace(outcome, drafted=Drafted())


def _must_be_confirmed(move: Dispatch, drafted: Drafted, policy: Policy) -> bool:
    """Whether a person must see the changes first: a command's, and those to guarded files that no argument named."""
    call = move.call
    groups = set(groups_in(unnamed_guarded_changes(call, drafted.changes.paths, policy)))
    if move.held:
        return bool(groups - set(move.resolved.groups))  # only if the policy has changed since they were confirmed
    # An item that has worked on top of changes which wait cannot be applied before them.
    rests_on_waiting = isinstance(call.scope.workspace, Draft) and bool(call.scope.workspace.earlier)
    return call.tool.changes_unseen or bool(groups) or rests_on_waiting


async def _without_model(error: Unavailable, context: Context, writer: Writer) -> Outcome:
    """A run is paused until the model can be asked again. A preview cannot be paused, and is simply asked for again."""
    if context.preview:
        return Outcome(StepStatus.FAILED, f"The model could not be asked. {error}")
    await pause_run(writer, error)
    return Outcome(StepStatus.PENDING)


async def _retry(error: str, retries: int, asked_pause: float | None = None) -> Outcome:
    await asyncio.sleep(max(_FIRST_PAUSE * 2**retries, asked_pause or 0))
    return Outcome(StepStatus.PENDING, error)


async def _states(call: PlannedCall, access: Access) -> dict[str, str]:
    return {path: await asyncio.to_thread(call.scope.workspace.state, path) for path in call.files(access)}


def _was_told_to_stop() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _with_output(result: object, context: Context) -> Outcome:
    """The outcome with its output as it is stored, so that later steps get the same with or without a restart."""
    try:
        value = storable(result, context.mask)
        output, is_cut = bounded(dumps(value) if _is_deeper(value, _MAX_DEPTH) else value)
    except Exception:  # whatever the output is, the outcome is kept
        output, is_cut = "[cut: the output cannot be stored]", True
    is_verbatim = not (is_cut or context.has_hidden) and holds_mark(output) and not holds_gap(output)
    return Outcome(StepStatus.SUCCEEDED, output=output, has_output=True, is_cut=is_cut, is_verbatim=is_verbatim)


def _is_deeper(value: Json, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)
