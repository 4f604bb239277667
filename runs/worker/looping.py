"""A loop under way. The executor runs its items as it runs steps; this says which may start, and how the loop ends."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from runs.actions.steps import Outcome, with_unknown_items
from runs.engine.checks.planned import PlannedCall
from runs.engine.cuts import Cut
from runs.engine.marks import holds_mark
from runs.engine.plans.status import FINISHED, StepStatus
from runs.engine.toolkit.changes import ChangeSet, Drafted, File
from runs.engine.toolkit.draft import MAX_DRAFT_BYTES, size_of, too_much_changed
from runs.engine.toolkit.paths import Access
from runs.engine.values import Json, bounded, counted
from runs.models import ResolvedCall, Step


@dataclass(frozen=True)
class Item:
    """One item of a loop, as the loop stands now."""

    number: int
    element: Json
    draft: Mapping[str, File | None]  # the changes of earlier items that are not applied yet
    confirmed: ResolvedCall | None  # what a person has confirmed for it, with the rest of the list
    files: Mapping[str, str]  # as earlier items have left them


class Loop:
    """Items are counted from 1. One that has not started has a row that is not saved yet.

    Changes that are not applied as each item ends, which are a preview's and a command's, gather on a draft of the
    loop's own. They become the loop's changes when it ends, and are made again if it is interrupted.
    """

    def __init__(self, call: PlannedCall, elements: list[Json], rows: Iterable[Step], *, is_previewed: bool) -> None:
        self.step, self._tool, self._is_previewed = call.step, call.tool, is_previewed
        self._elements = elements
        self._fingerprints = {name: tool.fingerprint for name, tool in call.scope.catalog.items()}
        self.rows: dict[int, Step] = {}
        self._statuses: dict[int, StepStatus] = {}
        self._files: dict[str, str] = {}  # the fingerprints of the files, as its items have read or left them
        self._drafted: dict[int, Drafted] = {}
        self._draft: dict[str, File | None] = {}  # it is replaced and never changed, since running items read it
        self._verbatim: set[int] = set()
        self.confirmed: ResolvedCall | None = None
        self.must_stop = False  # an item is no longer what was confirmed or approved, so the rest is checked anew
        self.load(rows)
        self._after = _order_of(item for item in call.items or () if self._statuses[item.item] not in FINISHED)
        for row in self.rows.values():
            if (
                row.attempt
                and row.attempt.file_hashes
                and (row.attempt.step_id == row.pk or not self._tool.side_effect)
            ):
                self._files |= row.attempt.file_hashes.value

    def load(self, rows: Iterable[Step]) -> None:
        """Take these rows as they are in the database. An item that has none there has not started."""
        unstarted = {n: Step(**row.placed, item=n) for n, row in self.rows.items()}
        self.rows = unstarted | {row.item: row for row in rows}
        self._statuses = {number: StepStatus(row.status) for number, row in self.rows.items()}

    def having(self, status: StepStatus) -> list[int]:
        return [number for number, now in self._statuses.items() if now is status]

    def item(self, number: int) -> Item:
        confirmed = self.confirmed.items[number - 1] if self.confirmed and self.confirmed.items else None
        return Item(number, self._elements[number - 1], self._draft, confirmed, self._files)

    def next_item(self, max_parallel: int) -> int | None:
        """An item that may start now. None does after a failure, or more unknown outcomes than a crash leaves."""
        if self.must_stop or self.having(StepStatus.FAILED) or len(self.having(StepStatus.UNKNOWN)) > max_parallel:
            return None
        pending = self.having(StepStatus.PENDING)
        return next((n for n in pending if all(self._statuses[each] in FINISHED for each in self._after[n])), None)

    def has_same_tools(self, item: PlannedCall) -> bool:
        """Whether the item's tools are as they were when the loop started. An MCP server can change its own."""
        return all(tool.fingerprint == self._fingerprints.get(tool.name) for tool in (item.tool, *item.nested))

    def mark(self, number: int, status: StepStatus) -> None:
        self._statuses[number] = status

    def note(self, number: int, outcome: Outcome) -> Outcome:
        """Take an item's end into account, and return the outcome to record."""
        if outcome.status is StepStatus.SKIPPED:
            outcome = Outcome(StepStatus.FAILED, "The policy no longer lets a preview run it.")
        if outcome.status is StepStatus.SUCCEEDED and outcome.drafted.changes.items:
            draft = self._draft | outcome.drafted.files
            if size_of(draft) > MAX_DRAFT_BYTES:
                outcome = Outcome(StepStatus.FAILED, str(too_much_changed()))
            else:
                self._draft, self._drafted[number] = draft, outcome.drafted
        self._files |= outcome.files
        if outcome.is_verbatim:
            self._verbatim.add(number)
        self.mark(number, outcome.status)
        return outcome

    def outcome(self) -> Outcome:
        """How the loop ends, once the ends of its items are committed and no other can start."""
        if unknown := self.having(StepStatus.UNKNOWN):
            return with_unknown_items(len(unknown))
        if failed := self.having(StepStatus.FAILED):
            return self._failure(failed)
        if any(status not in FINISHED for status in self._statuses.values()):
            return Outcome(StepStatus.PENDING)
        if not self.rows and self.step.expect and self.step.expect.not_empty:
            return Outcome(StepStatus.FAILED, "The list is empty, and the step expects it not to be.")
        # A side effect's items have recorded the files that they left. Those of a preview are adopted with their loop.
        files = self._files if self._is_previewed or not self._tool.side_effect else {}
        outcome = replace(self._with_outputs(), files=files, drafted=self._changes())
        is_held = outcome.drafted.changes.items and not self._is_previewed
        return replace(outcome, status=StepStatus.WAITING) if is_held else outcome

    def _changes(self) -> Drafted:
        # Items that touch one path have run in the order of their numbers.
        parts = [self._drafted[number] for number in sorted(self._drafted)]
        changes = ChangeSet.combined(part.changes for part in parts)
        contents = {digest: data for part in parts for digest, data in part.contents.items()}
        return Drafted(changes, {digest: contents[digest] for digest in changes.hashes})

    def _with_outputs(self) -> Outcome:
        outputs = {number: row.output and row.output.value for number, row in self.rows.items()}
        output, is_cut = bounded(list(outputs.values()))
        is_cut |= any(row.output_is_cut for row in self.rows.values())
        marked = {number for number, each in outputs.items() if holds_mark(each)}
        is_verbatim = bool(marked) and marked <= self._verbatim and not is_cut
        outcome = Outcome(StepStatus.SUCCEEDED, output=output, has_output=True, is_cut=is_cut, is_verbatim=is_verbatim)
        cuts = (Cut(row.attempt.cut) for row in self.rows.values() if row.attempt and row.attempt.cut)
        return replace(outcome, noted_cut=next(cuts, None))

    def _failure(self, failed: list[int]) -> Outcome:
        first = self.rows[failed[0]]
        headline, _, details = (first.error.value if first.error else "").partition("\n")
        told = [f"Item {first.item} of {len(self.rows)} failed. {headline.removesuffix('.')}."]
        if others := failed[1:]:
            told.append(f"{counted(len(others), 'other item')} failed too.")
        kept = [number for number in self.having(StepStatus.SUCCEEDED) if number not in self._drafted]
        if kept and not self._is_previewed:
            told.append(f"{counted(len(kept), 'item')} had finished, which a new loop does not repeat.")
        if self._drafted and not self._is_previewed:
            told.append("None of the loop's changes has reached the workspace.")
        # What the failed item gave, as a failed command does, is what a replan needs to see.
        output = first.output and first.output.value
        return Outcome(
            StepStatus.FAILED, f"{' '.join(told)}\n{details}".strip(), output, has_output=first.output is not None
        )


def _order_of(calls: Iterable[PlannedCall]) -> dict[int, set[int]]:
    """For each item, the latest earlier ones that may touch one of its paths."""
    after: dict[int, set[int]] = defaultdict(set)
    latest: dict[str | None, int] = {}
    for call in calls:
        named = call.files(Access.READ, Access.WRITE)
        # A command, or a tool that picks its files by their content, could touch any path.
        may_touch_any = call.tool.contained and call.tool.side_effect and not call.files(Access.WRITE)
        for path in [None] if may_touch_any else named:
            if path in latest:
                after[call.item].add(latest[path])
            latest[path] = call.item
    return after
