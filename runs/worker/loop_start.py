"""The last look at a loop before it starts or goes on: every item is checked before the first one runs."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from runs.actions.steps import Outcome
from runs.engine.checks.plan import fewest_model_calls
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.loops import elements_of
from runs.engine.plans.status import FINISHED, StepStatus
from runs.engine.toolkit.paths import Access
from runs.engine.values import JsonObject, storable
from runs.masking import mask
from runs.models import Attempt, ResolvedCall, Run, Step
from runs.state.items import item_rows, lasting, left_over
from runs.worker.dispatch import Dispatch, Results, inputs_hash, inputs_of, refused
from runs.worker.looping import Item, Loop

_MOST_CHARACTERS = 20_000_000  # of the real arguments of all items, which are stored and shown together
_TAKEN_OVER = ("status", "attempt", "output", "output_is_cut", "finished_at")


def prepare_loop(
    move: Dispatch,
    run: Run,
    row: Step,
    results: Results,
    check: Callable[[Item], Dispatch | Outcome],
    starting: Collection[Loop],
) -> Dispatch | Outcome:
    """The move with its loop, and with the real values of every item. It fails, or is not tried, if any item would.

    `starting` has the loops that start in the same turn. What they take over is not in the database yet.
    """
    assert run.version is not None
    call, scope = move.call, move.call.scope
    elements = elements_of(call.step, results.outputs, scope.policy.max_items)
    taken = {each.attempt_id for other in starting for each in other.rows.values()}
    spare = [each for each in left_over(run, row.preview) if each.attempt_id not in taken and _serves(each, call)]
    rows = _rows(call, elements, run, row, results, spare)
    loop = Loop(call, elements, rows, is_previewed=row.preview_id is not None)
    loop.confirmed = _confirmed(row.attempt, run.version.number)
    pending = loop.having(StepStatus.PENDING)
    needed, allowed = fewest_model_calls([call.each_call[n - 1] for n in pending]), scope.policy.max_model_calls
    if scope.has_model and needed > allowed:
        return refused(f"Its items need at least {needed} model calls; the policy allows {allowed} (max_model_calls).")
    moves: dict[int, Dispatch] = {}
    size = 0
    for number in pending:
        checked = check(loop.item(number))
        if isinstance(checked, Outcome):
            return checked
        moves[number] = checked
        if (size := size + len(checked.resolved.model_dump_json())) > _MOST_CHARACTERS:
            return refused(f"Its items come to more than {_MOST_CHARACTERS // 1_000_000} MB, too much to show.")
    needs_person = any(each.needs_person for each in moves.values())
    asked = [each.resolved for each in moves.values()]
    reasons = _each_once(each.reasons for each in asked)
    resolved = move.resolved.model_copy(
        update={
            "items": tuple(
                moves[each.item].resolved if each.item in moves else _as_it_ran(each, item)
                for each, item in zip(rows, call.items or (), strict=True)
            ),
            "files": {path: state for each in asked for path, state in each.files.items()},
            # An attempt that goes on with a confirmed list keeps the confirmation by keeping its reasons.
            "reasons": loop.confirmed.reasons if loop.confirmed and not needs_person else reasons,
            "groups": tuple(sorted(_each_once(each.groups for each in asked))),
            "warnings": _each_once(each.warnings for each in asked),
        }
    )
    return replace(move, resolved=resolved, needs_person=needs_person, loop=loop)


def _each_once(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for texts in lists for text in texts))


def _confirmed(last: Attempt | None, version: int) -> ResolvedCall | None:
    is_confirmed = last and last.confirmed_by_id and not last.is_withdrawn and last.version == version
    return last.resolved if last and is_confirmed else None


def _as_it_ran(row: Step, item: PlannedCall) -> ResolvedCall:
    if row.attempt is None:  # it was refused
        return ResolvedCall(args=storable(item.sent, mask))
    return row.attempt.resolved.model_copy(update={"is_kept": row.status in FINISHED})


def _serves(row: Step, call: PlannedCall) -> bool:
    """Whether a finished item is of the loop's tool, and the files that it read are still the same."""
    assert row.attempt is not None
    read = row.attempt.file_hashes.value if row.attempt.file_hashes and not row.attempt.side_effect else {}
    return row.attempt.tool == call.tool.name and call.scope.workspace.states(read) == read


def _rows(
    call: PlannedCall, elements: list[object], run: Run, loop: Step, results: Results, spare: list[Step]
) -> list[Step]:
    """A row for each item: its own from an earlier attempt, one that takes over a spare result, or a new one.

    Nothing is saved here.
    """
    assert run.version is not None
    placed = loop.placed | {"version": run.version.number}
    found = item_rows(loop.preview or run).filter(number=loop.number, version=run.version.number)
    own = {row.item: row for row in found.with_results().select_related("attempt__file_hashes")}
    done = lasting(run, own.values())
    for row in own.values():
        if row.status == StepStatus.SUCCEEDED and row not in done:
            row.status, row.output, row.finished_at = StepStatus.PENDING, None, None
    rows = []
    for item, element in zip(call.items or (), elements, strict=True):
        row = own.get(item.item) or Step(**placed, item=item.item)
        if spare and row.pk is None and not _reads_unnamed_files(item):
            # Compared as the check for repeated side effects compares them, which counts on this item being kept.
            same = storable(item.sent, mask), inputs_hash(item, inputs_of(item.step, results, element))
            if earlier := next((each for each in spare if _likeness(each) == same), None):
                spare.remove(earlier)
                row = Step(**placed, item=item.item, **{name: getattr(earlier, name) for name in _TAKEN_OVER})
        rows.append(row)
    return rows


def _reads_unnamed_files(item: PlannedCall) -> bool:
    """As a command or a search does. Nothing would tell that an earlier result is out of date."""
    return item.tool.changes_unseen or (not item.tool.side_effect and bool(item.files(Access.LIST)))


def _likeness(row: Step) -> tuple[JsonObject, str]:
    assert row.attempt is not None
    return row.attempt.resolved.args, row.attempt.resolved.inputs_hash
