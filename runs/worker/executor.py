"""Executes one run. Each turn commits the results that have come in, and starts the steps that they allow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from runs import projects
from runs.actions import steps
from runs.actions.calls import charge_lost
from runs.actions.change import Change, change
from runs.actions.leases import LeaseLost, release
from runs.actions.steps import Outcome
from runs.audit.ledger import SYSTEM
from runs.engine.plans.status import StepStatus
from runs.engine.schedule import Outlook, Scheduler
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json
from runs.models import Run, RunStatus, Step
from runs.models.previews import change_set_in
from runs.state.history import overrides_of, verbatim_steps
from runs.state.stored_files import with_contents
from runs.worker.attempt import run_attempt
from runs.worker.context import Context
from runs.worker.dispatch import Dispatch, Results, dispatch
from runs.worker.loop import Work
from runs.worker.model_calls import Asker, current_model
from runs.worker.watch import Watch
from runs.worker.writer import Turns, Writer, draining

_LONG_SLEEP = timedelta(seconds=3)
_HEAD_START = timedelta(seconds=1)


@dataclass(frozen=True)
class _RunningStep:
    side_effect: bool
    resumed: bool
    context: Context
    work: Work[Outcome]

    @property
    def is_sleeper(self) -> bool:
        return self.resumed or self.context.sleeps_until is not None

    def must_go_on(self, *, is_running: bool) -> bool:
        # The judging of an `expect` is only a model call, but a run that goes on needs the verdict.
        return self.context.is_irrevocable and (is_running or not self.context.has_acted)

    @property
    def outcome(self) -> Outcome:
        return self.work.result() or Outcome(StepStatus.PENDING)


class Executor:
    """Runs the steps of the run's newest version. The caller has made sure that this version is the approved one."""

    def __init__(self, writer: Writer, run: Run) -> None:
        assert run.version is not None
        self._writer = writer
        self._running: dict[int, _RunningStep] = {}
        self._model = current_model()
        self._plan, self._version = run.version.plan, run.version
        self._overridden = overrides_of(run.version)
        self._previewed = None
        if run.preview:
            self._previewed = set(run.preview.steps.exclude(output=None).values_list("number", flat=True))

    def run(self) -> Turns:
        self._writer.behind = True
        try:
            yield from self._writer.work(self._turn)
        except LeaseLost:
            yield from self._report_late()
        finally:
            self._stop_reads()

    def _is_wanted(self, run: Run) -> bool:
        # Paused, edited and approved again while we looked away, the run is on a plan that we have not checked.
        return run.status == RunStatus.RUNNING and run.version_id == self._version.pk

    def _rows_of(self, run: Run) -> QuerySet[Step]:
        return run.steps.with_results()

    def _load(self) -> None:
        self._writer.catch_up()
        run = self._run = Run.objects.with_details().get(pk=self._writer.lease.run_id)
        self._is_running = self._is_wanted(run) and run.is_workspace_served
        self._rows = {row.number: row for row in self._rows_of(run) if row.number in self._plan.by_id}
        self._schedule = Scheduler(self._plan, {n: StepStatus(row.status) for n, row in self._rows.items()})
        self._schedule.is_held = self._is_paused = run.is_paused
        self._watch = Watch(self._writer, run, projects.scope_of(run))
        self._outputs: dict[int, Json] = {n: row.output.value for n, row in self._rows.items() if row.output}
        self._cut = {number for number, row in self._rows.items() if row.output_is_cut}
        self._verbatim = verbatim_steps(run) if self._outputs else set()
        for running in self._running.values():
            running.context.doubt_hold()
        # Steps that are running though nothing runs them here: they sleep, or their start was never acted on.
        self._orphaned_steps = [n for n in self._schedule.having(StepStatus.RUNNING) if n not in self._running]

    def _turn(self) -> bool:
        if self._writer.behind:
            self._load()
        may_start = self._is_running and not draining.value
        if not may_start:
            self._stop_reads(spare_sleepers=self._is_running)
        ended = {n: running.outcome for n, running in self._running.items() if running.work.is_done}
        while self._orphaned_steps:
            number = self._orphaned_steps.pop()
            if not (self._is_running and self._resume(number)):
                ended[number] = Outcome(StepStatus.PENDING)
        ended = {number: self._note(number, outcome) for number, outcome in ended.items()}
        moves = self._moves(has_news=bool(ended)) if may_start else {}
        starts = {n: move for n, move in moves.items() if isinstance(move, Dispatch) and not move.needs_person}
        busy = [running for number, running in self._running.items() if number not in ended]
        wake_at = _end_of_long_sleep(busy) if self._is_running else None
        if wake_at and self._needs_new_version and not starts:
            # A new version waits until nothing runs, and a long sleep loses nothing by starting again.
            self._stop_reads()
            wake_at = None
        lets_go = not starts and (not busy or wake_at is not None)
        if not (ended or moves or lets_go):
            return True
        ending, outlook = None, self._schedule.outlook
        if lets_go and self._is_running and outlook is not Outlook.BUSY:
            if (ended or moves) and self._ending_reads_files(outlook):
                lets_go = False  # the plan is checked against the database, so these are committed first
                self._writer.request_turn()
            else:
                ending = self._ending(outlook)

        with self._writer.change() as c:
            for number, outcome in ended.items():
                steps.finish(c, self._rows[number], outcome)
            self._run.project = c.run.project  # another `serve` may have started since, with other folders
            self._notice_other_workspace()
            # The moves were worked out before the lock. If a person has acted since, they are void.
            if not self._writer.behind:
                for number, move in moves.items():
                    self._write(c, self._rows[number], move)
                if lets_go:
                    self._let_go(c, wake_at, ending)
        for number in ended:
            self._running.pop(number, None)
        if self._writer.behind:
            return True
        for number, move in starts.items():
            self._launch(move, self._rows[number])
        return not lets_go

    def _ending_reads_files(self, outlook: Outlook) -> bool:
        return steps.may_go_back_to_review(self._run, outlook)

    def _ending(self, outlook: Outlook) -> Callable[[Change], None]:
        """How to conclude, now that no step is running and none can start. This is called outside the lock."""
        recheck = steps.recheck_if_stale(self._run, outlook) if self._ending_reads_files(outlook) else None
        return lambda c: steps.conclude(c, outlook, recheck)

    def _notice_other_workspace(self) -> bool:
        """If the project's workspace has become another, have the next turn load the run again, and so let it go."""
        has_become_another = self._is_running and not self._run.is_workspace_served
        if has_become_another:
            self._writer.behind = True
        return has_become_another

    def _note(self, number: int, outcome: Outcome) -> Outcome:
        """Take a step's end into account, and return the outcome to record."""
        self._schedule.mark(number, outcome.status)
        if outcome.has_output:
            self._outputs[number] = outcome.output
        if outcome.is_cut:
            self._cut.add(number)
        if outcome.is_verbatim:
            self._verbatim.add(number)
        if running := self._running.get(number):
            self._watch.note(outcome.files, side_effect=running.side_effect)
        return outcome

    @property
    def _needs_new_version(self) -> bool:
        is_stale = self._schedule.is_held and not self._is_paused
        return is_stale or bool(self._schedule.having(StepStatus.FAILED))

    @property
    def _results(self) -> Results:
        watch = self._watch
        return Results(
            self._outputs,
            self._cut,
            watch.baseline,
            watch.effects,
            watch.read,
            self._plan,
            self._verbatim,
            watch.to_confirm,
            self._previewed,
        )

    def _moves(self, *, has_news: bool) -> dict[int, Dispatch | Outcome]:
        moves: dict[int, Dispatch | Outcome] = {}
        if self._schedule.next_step(max_parallel=len(self._rows)) is None:
            return moves
        scope = projects.scope_of(self._run)
        if self._notice_other_workspace():
            return moves
        if self._has_changed(scope):
            if has_news:
                self._writer.behind = True  # commit the results first: staleness is judged from the database
                return moves
            self._schedule.is_held = self._watch.is_stale(scope)
        while (number := self._schedule.next_step(scope.policy.max_parallel)) is not None:
            move = moves[number] = self._dispatch(number, scope)
            if isinstance(move, Outcome):
                self._note(number, move)
            else:
                self._schedule.mark(number, StepStatus.WAITING if move.needs_person else StepStatus.RUNNING)
        return moves

    def _has_changed(self, scope: Scope) -> bool:
        ready = self._schedule.ready
        has_effect = any(scope.has_side_effect(self._plan.by_id[number].tool) for number in ready)
        is_last = self._schedule.is_all_ready and len(ready) <= scope.policy.max_parallel
        return self._watch.has_changed(scope, compare_files=has_effect or is_last)

    def _dispatch(self, number: int, scope: Scope) -> Dispatch | Outcome:
        last = self._rows[number].attempt
        move = dispatch(self._plan.by_id[number], scope, self._results, self._overridden, last)
        if isinstance(move, Outcome) or not (last and last.changes and last.confirmed_by_id):
            return move
        if last.started_at or last.is_withdrawn:
            return move
        # A person has confirmed what a command changed on its draft. That is applied, and it does not run again.
        drafted = with_contents(self._run.pk, change_set_in(last.changes))
        output, files = last.held_output and last.held_output.value, drafted.changes.fingerprints_after
        held = Outcome(StepStatus.SUCCEEDED, output=output, has_output=True, files=files, drafted=drafted)
        return replace(move, resolved=last.resolved, needs_person=False, held=held)

    def _write(self, c: Change, row: Step, move: Dispatch | Outcome) -> None:
        if isinstance(move, Outcome):
            steps.finish(c, row, move)
        else:
            write = steps.ask_person if move.needs_person else steps.start
            tool = move.call.tool
            write(c, row, steps.Intent(self._version.number, tool.name, move.resolved, tool.side_effect, move.on_draft))

    def _launch(self, move: Dispatch, row: Step) -> None:
        assert row.attempt is not None
        assert row.attempt.started_at is not None
        number, call = row.number, move.call
        ask = Asker(self._writer, self._model, number, f"step {number}") if self._model else None
        context = Context.of(move, row.attempt.started_at, ask, self._writer, self._run)
        work = self._writer.launch(run_attempt(move, context, self._writer, row.attempt, row.retries))
        self._running[number] = _RunningStep(call.tool.side_effect, row.sleeps_until is not None, context, work)

    def _resume(self, number: int) -> bool:
        """Go on with a step that was left asleep, as the same attempt."""
        row = self._rows[number]
        if row.sleeps_until is None:
            return False
        move = self._dispatch(number, projects.scope_of(self._run))
        if isinstance(move, Outcome) or move.needs_person:
            return False
        self._launch(move, row)
        return True

    def _let_go(self, c: Change, wake_at: datetime | None, ending: Callable[[Change], None] | None) -> None:
        charge_lost(c)
        for number, running in self._running.items():
            if wake_at and self._rows[number].status == StepStatus.RUNNING:
                c.run.steps.filter(number=number).update(sleeps_until=running.context.sleeps_until or wake_at)
        # A stopping server may leave other steps ready, and they must not wait for the sleepers.
        due_at = wake_at - _HEAD_START if wake_at and not draining.value else c.now
        release(c, due_at=due_at)
        if not self._is_running and c.run.needs_worker and c.run.is_workspace_served and not draining.value:
            c.wake()  # it has other work now, such as the preview of a newer version
        if ending:
            ending(c)

    def _stop_reads(self, *, spare_sleepers: bool = False) -> None:
        """Cancel the steps that have changed nothing. A side effect goes on, so that its outcome is known."""
        for running in self._running.values():
            if not (spare_sleepers and running.is_sleeper):
                running.work.cancel(unless=partial(running.must_go_on, is_running=self._is_running))

    def _report_late(self) -> Turns:
        self._writer.close()
        self._stop_reads()
        for number, running in self._running.items():
            while running.side_effect and not running.work.is_done:
                yield
            if running.context.is_irrevocable:
                outcome = running.outcome
                with change(self._writer.lease.run_id, SYSTEM) as c:
                    steps.record_late(c, self._rows[number], outcome)


def _end_of_long_sleep(steps_running: list[_RunningStep]) -> datetime | None:
    """When the first step wakes, if all are reads that sleep long enough to release the run meanwhile."""
    moments = [running.context.sleeps_until for running in steps_running if not running.side_effect]
    if len(moments) < len(steps_running) or None in moments:
        return None
    first = min(filter(None, moments), default=None)
    return first if first and first - timezone.now() > _LONG_SLEEP else None
