"""Executes one run. Each turn commits the results that have come in, and starts the steps that they allow."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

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
from runs.models import Preview, Run, RunStatus, Step
from runs.models.previews import change_set_in
from runs.state.history import approved_by_groups, overrides_of, verbatim_steps
from runs.state.items import item_rows
from runs.state.pause import are_all_paused
from runs.state.standing_approvals import StandingLimits, has_run_unattended
from runs.state.stored_files import with_contents
from runs.worker.attempt import run_attempt
from runs.worker.context import Context
from runs.worker.dispatch import Dispatch, Results, dispatch
from runs.worker.loop import Work
from runs.worker.loop_start import prepare_loop
from runs.worker.looping import Item, Loop
from runs.worker.model_calls import Asker, current_model
from runs.worker.watch import Watch
from runs.worker.writer import Turns, Writer

_LONG_SLEEP = timedelta(seconds=3)
_HEAD_START = timedelta(seconds=1)


class _Unit(NamedTuple):
    """What starts and ends by itself: a step, or one item of a loop."""

    step: int
    item: int = 0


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

    _alternative: int | None = None  # the one that its model calls are counted for

    def __init__(self, writer: Writer, run: Run) -> None:
        assert run.version is not None
        self._writer, self._loaded_at = writer, 0
        self._running: dict[_Unit, _RunningStep] = {}
        self._loops: dict[int, Loop] = {}  # those under way. Nothing runs for a loop itself, only for its items
        self._model = current_model()
        self._plan, self._version = run.version.plan, run.version
        self._overridden = overrides_of(run.version)
        self._by_groups = approved_by_groups(run.version)
        self._is_unattended = has_run_unattended(run, run.version.pk)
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

    def _owner_of_rows(self, run: Run) -> Run | Preview:
        return run

    def _row(self, unit: _Unit) -> Step:
        return self._loops[unit.step].rows[unit.item] if unit.item else self._rows[unit.step]

    def _read_run(self) -> Run:
        return Run.objects.with_details().get(pk=self._writer.lease.run_id)

    def _load(self) -> None:
        run = self._run = self._read_run()
        self._is_running = self._is_wanted(run) and run.is_workspace_served
        owner = self._owner_of_rows(run)
        self._rows = {row.number: row for row in owner.steps.with_results() if row.number in self._plan.by_id}
        for number, loop in self._loops.items():
            items = item_rows(owner).filter(number=number, version=self._version.number)
            loop.load(items.with_results().select_related("preview"))
        self._schedule = Scheduler(self._plan, {n: StepStatus(row.status) for n, row in self._rows.items()})
        self._schedule.is_held = self._is_paused = run.is_paused
        self._watch = Watch(self._writer, run, projects.scope_of(run))
        self._outputs: dict[int, Json] = {n: row.output.value for n, row in self._rows.items() if row.output}
        self._cut = {number for number, row in self._rows.items() if row.output_is_cut}
        self._verbatim = verbatim_steps(run) if self._outputs else set()
        for running in self._running.values():
            running.context.doubt_hold()
        # Steps that are running though nothing runs them here: they sleep, or their start was never acted on.
        units = [_Unit(n) for n in self._schedule.having(StepStatus.RUNNING) if n not in self._loops]
        units += [_Unit(n, item) for n, loop in self._loops.items() for item in loop.having(StepStatus.RUNNING)]
        self._orphans = [unit for unit in units if unit not in self._running]

    def _turn(self) -> bool:
        if self._writer.behind:
            self._writer.catch_up()
        if self._loaded_at != self._writer.catch_ups:
            self._load()
            self._loaded_at = self._writer.catch_ups
        may_start = self._is_running and not self._writer.is_stopping
        if not may_start:
            self._stop_reads(spare_sleepers=self._is_running)
        ended = self._ended(may_start=may_start)
        moves = self._moves(ended) if may_start else {}
        starts = {unit: move for unit, move in moves.items() if isinstance(move, Dispatch) and not move.needs_person}
        busy = [running for unit, running in self._running.items() if unit not in ended]
        loops = [loop for number, loop in self._loops.items() if _Unit(number) not in ended]
        if not all(loop.having(StepStatus.RUNNING) for loop in loops):
            self._writer.request_turn()  # in which the loop ends, now that the ends of its items are committed
        wake_at = _end_of_long_sleep(busy) if self._is_running and not loops else None
        if wake_at and self._needs_new_version and not starts:
            # A new version waits until nothing runs, and a long sleep loses nothing by starting again.
            self._stop_reads()
            wake_at = None
        lets_go = not (starts or loops) and (not busy or wake_at is not None)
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
            for unit, outcome in ended.items():
                # A person may just have settled the loop's last unknown item, so it starts again and looks.
                is_void = self._writer.behind and outcome.status is StepStatus.UNKNOWN and unit not in self._running
                steps.finish(c, self._row(unit), Outcome(StepStatus.PENDING) if is_void else outcome)
            self._run.project = c.run.project  # another `serve` may have started since, with other folders
            self._notice_other_workspace()
            if starts and are_all_paused():
                self._writer.stop()
                self._writer.behind = True
            # The moves were worked out before the lock. If a person has acted since, they are void.
            if not self._writer.behind:
                for unit, move in moves.items():
                    self._write(c, self._row(unit), move)
                if lets_go:
                    self._let_go(c, wake_at, ending)
        for unit in ended:
            self._running.pop(unit, None)
        self._loops = {loop.step.id: loop for loop in loops}
        if self._writer.behind:
            return True
        for unit, move in starts.items():
            self._launch(move, self._row(unit))
        return not lets_go

    def _ended(self, *, may_start: bool) -> dict[_Unit, Outcome]:
        ended = {unit: running.outcome for unit, running in self._running.items() if running.work.is_done}
        while self._orphans:
            unit = self._orphans.pop()
            if not (self._is_running and self._resume(unit)):
                ended[unit] = Outcome(StepStatus.PENDING)
        for number, loop in self._loops.items():
            is_idle = all(unit.step != number for unit in (*self._running, *ended))
            if is_idle and not (may_start and self._next_item(loop, projects.scope_of(self._run))):
                ended[_Unit(number)] = loop.outcome()
        return {unit: self._note_end(unit, outcome) for unit, outcome in ended.items()}

    def _note_end(self, unit: _Unit, outcome: Outcome) -> Outcome:
        """Take the end of a step or an item into account, and return the outcome to record."""
        outcome = self._loops[unit.step].note(unit.item, outcome) if unit.item else self._note(unit.step, outcome)
        if running := self._running.get(unit):
            self._watch.note(outcome.files, side_effect=running.side_effect)
        return outcome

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
        self._schedule.mark(number, outcome.status)
        if outcome.has_output:
            self._outputs[number] = outcome.output
        if outcome.is_cut:
            self._cut.add(number)
        if outcome.is_verbatim:
            self._verbatim.add(number)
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
            self._by_groups,
            StandingLimits.of(self._run) if self._is_unattended else None,
        )

    def _moves(self, ended: Collection[_Unit]) -> dict[_Unit, Dispatch | Outcome]:
        moves: dict[_Unit, Dispatch | Outcome] = {}
        loops = [loop for number, loop in self._loops.items() if _Unit(number) not in ended]
        has_ready_step = self._schedule.next_step(max_parallel=len(self._rows)) is not None
        if not (has_ready_step or loops):
            return moves
        scope = projects.scope_of(self._run)
        if self._notice_other_workspace():
            return moves
        if has_ready_step and self._has_changed(scope):
            if ended:
                self._writer.behind = True  # commit the results first: staleness is judged from the database
                return moves
            self._schedule.is_held = self._watch.is_stale(scope)
        while (number := self._schedule.next_step(self._places(scope))) is not None:
            starting = [each.loop for each in moves.values() if isinstance(each, Dispatch) and each.loop]
            move = moves[_Unit(number)] = self._dispatch(number, scope, starting)
            if isinstance(move, Outcome):
                self._note(number, move)
            else:
                self._schedule.mark(number, StepStatus.WAITING if move.needs_person else StepStatus.RUNNING)
        for loop in loops:
            while item := self._next_item(loop, scope):
                move = self._check(loop.step.id, scope, loop.item(item))
                if isinstance(move, Outcome):
                    moves[_Unit(loop.step.id, item)] = loop.note(item, move)
                elif move.needs_person or not loop.has_same_tools(move.call):
                    loop.must_stop = True
                else:
                    moves[_Unit(loop.step.id, item)] = move
                    loop.mark(item, StepStatus.RUNNING)
        return moves

    def _places(self, scope: Scope) -> int:
        """How many steps may run at once. A loop has its place as a step, and takes another for each further item."""
        further = sum(max(len(loop.having(StepStatus.RUNNING)) - 1, 0) for loop in self._loops.values())
        return scope.policy.max_parallel - further

    def _next_item(self, loop: Loop, scope: Scope) -> int | None:
        is_full = loop.having(StepStatus.RUNNING) and len(self._schedule.having(StepStatus.RUNNING)) >= self._places(
            scope
        )
        return None if is_full or self._schedule.is_stopped else loop.next_item(scope.policy.max_parallel)

    def _has_changed(self, scope: Scope) -> bool:
        ready = self._schedule.ready
        has_effect = any(scope.has_side_effect(self._plan.by_id[number].tool) for number in ready)
        is_last = self._schedule.is_all_ready and len(ready) <= scope.policy.max_parallel
        return self._watch.has_changed(scope, compare_files=has_effect or is_last)

    def _check(self, number: int, scope: Scope, item: Item | None = None) -> Dispatch | Outcome:
        last = self._rows[number].attempt
        return dispatch(self._plan.by_id[number], scope, self._results, self._overridden, last, item=item)

    def _dispatch(self, number: int, scope: Scope, starting: Collection[Loop] = ()) -> Dispatch | Outcome:
        row = self._rows[number]
        last, move = row.attempt, self._check(number, scope)
        if isinstance(move, Dispatch) and move.call.is_loop:
            move = prepare_loop(move, self._run, row, self._results, partial(self._check, number, scope), starting)
        if isinstance(move, Outcome) or not (last and last.changes and last.confirmed_by_id):
            return move
        if last.started_at or last.is_withdrawn or set(move.resolved.groups) - set(last.resolved.groups):
            return move
        # A person has confirmed what a command changed on its draft. That is applied, and it does not run again.
        drafted = with_contents(self._run.pk, change_set_in(last.changes))
        output, files = last.held_output and last.held_output.value, drafted.changes.fingerprints_after
        held = Outcome(StepStatus.SUCCEEDED, output=output, has_output=True, files=files, drafted=drafted)
        return replace(move, resolved=last.resolved, needs_person=False, held=held, loop=None)

    def _write(self, c: Change, row: Step, move: Dispatch | Outcome) -> None:
        if isinstance(move, Outcome):
            steps.finish(c, row, move)
        else:
            write = steps.ask_person if move.needs_person else steps.start
            tool = move.call.tool
            if move.loop:
                steps.save_items(move.loop.rows.values())
            write(c, row, steps.Intent(self._version.number, tool.name, move.resolved, tool.side_effect, move.on_draft))

    def _launch(self, move: Dispatch, row: Step) -> None:
        if move.loop:
            self._loops[row.number] = move.loop
            self._writer.request_turn()
            return
        assert row.attempt is not None
        assert row.attempt.started_at is not None
        number, call = row.number, move.call
        series = f"step {number} item {row.item}" if row.item else f"step {number}"
        ask = Asker(self._writer, self._model, number, series, self._alternative) if self._model else None
        context = Context.of(move, row.attempt.started_at, ask, self._writer, self._run)
        work = self._writer.launch(run_attempt(move, context, self._writer, row.attempt, row.retries))
        self._running[_Unit(number, row.item)] = _RunningStep(
            call.tool.side_effect, row.sleeps_until is not None, context, work
        )

    def _resume(self, unit: _Unit) -> bool:
        """Go on with a step that was left asleep, as the same attempt."""
        row = self._row(unit)
        if row.sleeps_until is None:
            return False
        move = self._dispatch(unit.step, projects.scope_of(self._run))
        if isinstance(move, Outcome) or move.needs_person:
            return False
        self._launch(move, row)
        return True

    def _let_go(self, c: Change, wake_at: datetime | None, ending: Callable[[Change], None] | None) -> None:
        charge_lost(c)
        for (number, _), running in self._running.items():
            if wake_at and self._rows[number].status == StepStatus.RUNNING:
                c.run.steps.filter(number=number).update(sleeps_until=running.context.sleeps_until or wake_at)
        # A stopping server may leave other steps ready, and they must not wait for the sleepers.
        due_at = wake_at - _HEAD_START if wake_at and not self._writer.is_stopping else c.now
        release(c, due_at=due_at)
        if not self._is_running and c.run.needs_worker and c.run.is_workspace_served and not self._writer.is_stopping:
            c.wake()  # it has other work now, such as the preview of a newer version
        if ending:
            ending(c)

    def _stop_reads(self, *, spare_sleepers: bool = False) -> None:
        """Cancel the steps that have changed nothing. A side effect goes on, so that its outcome is known."""
        for unit, running in self._running.items():
            if unit.item or not (spare_sleepers and running.is_sleeper):
                running.work.cancel(unless=partial(running.must_go_on, is_running=self._is_running))

    def _report_late(self) -> Turns:
        self._writer.close()
        self._stop_reads()
        for unit, running in self._running.items():
            while running.side_effect and not running.work.is_done:
                yield
            if running.context.is_irrevocable:
                outcome = running.outcome
                with change(self._writer.lease.run_id, SYSTEM) as c:
                    steps.record_late(c, self._row(unit), outcome)


def _end_of_long_sleep(steps_running: list[_RunningStep]) -> datetime | None:
    """When the first step wakes, if all are reads that sleep long enough to release the run meanwhile."""
    moments = [running.context.sleeps_until for running in steps_running if not running.side_effect]
    if len(moments) < len(steps_running) or None in moments:
        return None
    first = min(filter(None, moments), default=None)
    return first if first and first - timezone.now() > _LONG_SLEEP else None
