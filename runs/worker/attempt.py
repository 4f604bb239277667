"""Running one attempt at a step, and saying truthfully how it ended."""

import asyncio
import logging
from dataclasses import replace

from runs.actions.leases import LeaseLost
from runs.actions.steps import Outcome
from runs.engine.checks.planned import PlannedCall
from runs.engine.llm.model import ModelError, Unavailable
from runs.engine.llm.waiting import tool_timeout
from runs.engine.marks import holds_gap, holds_mark
from runs.engine.plans.references import uses
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.errors import Outdated, ToolError, Unanswered
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.workspace import TargetChanged
from runs.engine.tools.expect import unmet
from runs.engine.values import Json, bounded, dumps, storable
from runs.worker.context import Context
from runs.worker.model_calls import pause_run
from runs.worker.writer import Writer

logger = logging.getLogger("agentui")
# A deeper output is kept as JSON text: serialisers, ours and the clients', give up on deep nesting.
_MAX_DEPTH = 64
_RETRIES = 2
_LOST_RACES = 20
_FIRST_PAUSE = 0.25


async def run_attempt(call: PlannedCall, context: Context, writer: Writer, retries: int) -> Outcome:
    """Run the tool and judge its output. `retries` counts earlier attempts that ended in a temporary error."""
    tool, expect = call.tool, call.step.expect
    # A worker that froze after committing the start may have been replaced by now.
    if tool.side_effect and not writer.lease.is_valid:
        return Outcome(StepStatus.PENDING)
    in_doubt = StepStatus.UNKNOWN if tool.side_effect else StepStatus.FAILED
    may_retry = not tool.side_effect and retries < _RETRIES
    try:
        async with tool_timeout(tool.timeout):
            # A file that the plan could not name is fingerprinted as it is read, so that a later change shows.
            files = await _states(call, Access.READ) if any(uses(call.step.args)) and not tool.side_effect else {}
            result = await tool.call(call.sent, context)
    except (TargetChanged, Outdated) as error:
        # Nothing was done. The next attempt is checked anew, and asks a person if the diff was ever shown.
        return Outcome(StepStatus.PENDING if retries < _LOST_RACES else StepStatus.FAILED, str(error))
    except Unanswered as error:
        return await _retry(str(error), retries) if may_retry else Outcome(in_doubt, str(error))
    except ToolError as error:
        if error.retryable and may_retry:
            return await _retry(str(error), retries, error.retry_after)
        return Outcome(StepStatus.FAILED, str(error))
    except Unavailable as error:
        await pause_run(writer, error)
        return Outcome(in_doubt, str(error)) if tool.side_effect else Outcome(StepStatus.PENDING)
    except ModelError as error:  # `ask` has done its own retries
        return Outcome(StepStatus.FAILED, str(error))
    except TimeoutError:
        message = f"`{tool.name}` did not finish within {tool.timeout:g} seconds."
        return await _retry(message, retries) if may_retry else Outcome(in_doubt, message)
    except LeaseLost:
        return Outcome(in_doubt, "The worker lost the run.")
    except BaseException as error:
        # A tool's own SystemExit would stop the loop, and its own CancelledError would have it run again.
        if isinstance(error, asyncio.CancelledError) and _was_told_to_stop():
            raise
        logger.exception("Step %s of run %s broke.", call.step.id, writer.lease.run_id)
        return Outcome(in_doubt, f"`{tool.name}` broke unexpectedly: {type(error).__name__}: {error}")

    # The tool's own fingerprints come last and so win, because someone else may have changed the file since.
    files = context.read | files | await _states(call, Access.WRITE)
    outcome = replace(await asyncio.to_thread(_with_output, result, context), files=files)
    context.has_acted = True
    try:
        shortfall = await unmet(expect, outcome.output, context.ask) if expect else None
    except asyncio.CancelledError:
        if not tool.side_effect:
            raise
        shortfall = "The expectation was not judged, because the run was stopped."
    except (ModelError, LeaseLost) as error:
        if isinstance(error, Unavailable):
            if tool.side_effect:
                # It cannot be run again, and nothing says that it failed, so a person judges it instead of the model.
                return replace(outcome, status=StepStatus.UNKNOWN, error=f"The model could not be asked. {error}")
            await pause_run(writer, error)
            return Outcome(StepStatus.PENDING)
        shortfall = f"The expectation could not be judged. {error}"
    except Exception as error:
        logger.exception("The expectation of step %s of run %s broke.", call.step.id, writer.lease.run_id)
        shortfall = f"The expectation could not be judged ({type(error).__name__})."
    if shortfall:
        done = " What the step changed stays changed." if tool.side_effect else ""
        return replace(outcome, status=StepStatus.FAILED, error=shortfall + done)
    return outcome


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
