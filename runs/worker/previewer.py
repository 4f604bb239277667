"""Runs a preview: the executor, with a draft in place of the workspace."""

import threading
from collections.abc import Callable
from dataclasses import replace

from runs import projects
from runs.actions.change import Change
from runs.actions.previews import Ending, end_preview
from runs.actions.standing_runs import Previewed, use_standing_approvals
from runs.actions.steps import Outcome
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.previews import why_not_previewed
from runs.engine.plans.status import StepStatus
from runs.engine.schedule import Outlook
from runs.engine.toolkit.applying import moved_since
from runs.engine.toolkit.changes import ChangeSet, File
from runs.engine.toolkit.draft import MAX_DRAFT_BYTES, Draft, Resources, size_of, too_much_changed
from runs.engine.toolkit.scope import Scope
from runs.models import Preview, Run, Step
from runs.state.history import RunHistory, verbatim_steps
from runs.state.previews import PreviewState, changes_by_step, steps_of
from runs.state.stored_files import with_contents
from runs.worker.dispatch import Dispatch, Results, dispatch
from runs.worker.executor import Executor
from runs.worker.looping import Item
from runs.worker.writer import Turns, Writer


class Previewer(Executor):
    """Each step works on the draft as it was at the step's start. Its changes join the draft when it ends."""

    def __init__(self, writer: Writer, run: Run, preview: Preview, base: ChangeSet | None = None) -> None:
        """With a `base`, the draft has those changes from the start. They do not count as the preview's."""
        run = run.with_version(preview.version)
        super().__init__(writer, run)
        self._preview, self._base = preview, base or ChangeSet()
        self._resources = Resources()
        self._draft: dict[str, File | None] = {}  # it is replaced and never changed, since running steps read it
        writer.restricts = True
        scope = projects.scope_of(run)
        # A finding about one changed file blocks approval, but the other changes are still worth seeing.
        report = RunHistory(run, scope.with_paths_cached()).report
        findings = [each for each in report.all if not each.field.startswith("changes.")]
        self._not_tried = self._plan.by_id.keys() - {
            call.step.id
            for call in PlannedCall.all_planned(self._plan.steps, scope)
            if not why_not_previewed(call, (each for each in findings if each.step in (call.step.id, None)))
        }

    def run(self) -> Turns:
        try:
            yield from super().run()
        finally:
            if self._resources:  # removing a large copy takes too long for a turn
                threading.Thread(target=self._resources.close, name="draft").start()

    def _is_wanted(self, run: Run) -> bool:
        return self._preview.is_still_running()

    def _read_run(self) -> Run:
        return super()._read_run().with_version(self._version)

    def _owner_of_rows(self, run: Run) -> Preview:
        return self._preview

    def _load(self) -> None:
        super()._load()
        self._verbatim |= verbatim_steps(self._run, self._preview)
        changes = ChangeSet.combined([self._base, *changes_by_step(steps_of(self._preview)).values()])
        self._draft = with_contents(self._run.pk, changes).files
        catalog = projects.scope_of(self._run).catalog
        previewed = (step for step in self._plan.steps if step.id not in self._not_tried and step.tool in catalog)
        self._schedule.run_alone({step.id for step in previewed if catalog[step.tool].changes_unseen})
        for number in self._not_tried.intersection(self._schedule.having(StepStatus.PENDING)):
            self._schedule.mark(number, StepStatus.SKIPPED)

    def _has_changed(self, scope: Scope) -> bool:
        return False  # whether the files still fit is judged when it has ended, at approval, and before applying

    def _check(self, number: int, scope: Scope, item: Item | None = None) -> Dispatch | Outcome:
        on_draft = scope.on_draft({**self._draft, **item.draft} if item else self._draft, self._resources)
        return dispatch(self._plan.by_id[number], on_draft, self._results, set(), None, self._preview.number, item)

    @property
    def _results(self) -> Results:
        return replace(super()._results, files={}, to_confirm=())

    def _note(self, number: int, outcome: Outcome) -> Outcome:
        if outcome.status is StepStatus.SUCCEEDED and (changes := outcome.drafted.changes).items:
            now = Draft.over(projects.scope_of(self._run).workspace, self._draft)
            draft = self._draft | outcome.drafted.files
            # Steps that pick their files by content can run side by side, and then meet at one file.
            if moved_since(now, ChangeSet(items=tuple(each for each in changes.items if each.path in self._draft))):
                outcome = Outcome(StepStatus.PENDING)
            elif size_of(draft) > MAX_DRAFT_BYTES:
                outcome = Outcome(StepStatus.FAILED, str(too_much_changed()))
            else:
                self._draft = draft
        return super()._note(number, outcome)

    def _write(self, c: Change, row: Step, move: Dispatch | Outcome) -> None:
        if isinstance(move, Dispatch) or move.status is not StepStatus.SKIPPED:  # what is not tried stays pending
            super()._write(c, row, move)

    def _ending_reads_files(self, outlook: Outlook) -> bool:
        return True

    def _ending(self, outlook: Outlook) -> Callable[[Change], None]:
        history = RunHistory(self._run, projects.scope_of(self._run).with_paths_cached())
        state = PreviewState(self._run, self._preview, history)
        ending, previewed = Ending.of(state), Previewed.of(self._run, state, history)

        def end(c: Change) -> None:
            self._end(c, ending, has_failed=outlook is Outlook.FAILED)
            if previewed:
                use_standing_approvals(c, previewed)

        return end

    def _end(self, c: Change, ending: Ending, *, has_failed: bool) -> None:
        end_preview(c, ending, has_failed=has_failed)
