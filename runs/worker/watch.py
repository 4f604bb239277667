"""Noticing that the files, the policy or the tools are no longer those that were approved."""

from collections.abc import Mapping

from runs.engine.checks.drift import changed_files
from runs.engine.checks.planned import PlannedCall
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.models import Approval, EventKind, Run
from runs.state.events import entries, events_of
from runs.state.history import RunHistory
from runs.worker.writer import Writer

# The policy's hash, and the files and tools that differ.
_Differences = tuple[str, dict[str, str], dict[str, str | None]]


class Watch:
    def __init__(self, writer: Writer, run: Run, scope: Scope) -> None:
        run_history = RunHistory(run, scope)
        self._writer, self._run = writer, run
        self.baseline = run_history.baseline
        self._tools = run_history.approved_tools
        self.effects = run_history.history().effects
        calls = PlannedCall.all_planned(run.plan.steps if self.baseline else (), scope)
        self.read = frozenset(path for call in calls for path in call.files(Access.READ))
        # No step reads these files, and each write checks its own file, so they are not watched.
        self._only_written = (
            {path for call in calls for path in call.files(Access.WRITE)} - self.read - run_history.files_read
        )
        self._watched = {path: state for path, state in self.baseline.items() if path not in self._only_written}
        approvals = list(Approval.objects.of_version(run.version_id))
        self._approved: _Differences = (approvals[-1].policy_hash if approvals else "", {}, {})
        self._judged = self._approved
        self._changed: dict[str, str] = {}
        self._is_first_look = True
        self.to_confirm: tuple[tuple[int, str], ...] = ()  # as `is_stale` last found it

    def note(self, files: Mapping[str, str], *, side_effect: bool) -> None:
        if side_effect:
            self.baseline |= files
            self._judged = self._approved  # a change that was attributed to this step may have been someone else's
        else:
            self.baseline = {**files, **self.baseline}
            self._only_written -= files.keys()
        self._watched |= {path: self.baseline[path] for path in files.keys() - self._only_written}

    def has_changed(self, scope: Scope, *, compare_files: bool) -> bool:
        """Whether anything has changed since `is_stale` last judged.

        The policy and the tools are always compared. Comparing the files means opening each of them, so after the first
        call the caller asks for that only where it matters: before a side effect or the last steps.
        """
        if compare_files or self._is_first_look:
            self._is_first_look = False
            self._changed = changed_files(self._watched, scope.workspace)
        return self._judged != self._differences(scope)

    def _differences(self, scope: Scope) -> _Differences:
        now = {name: scope.catalog[name].fingerprint if name in scope.catalog else None for name in self._tools}
        tools = {name: fingerprint for name, fingerprint in now.items() if fingerprint != self._tools[name]}
        return scope.policy_file.hash, self._changed, tools

    def is_stale(self, scope: Scope) -> bool:
        """Whether the run must go back to review. Changes that only warn are recorded.

        This reads the run from the database, so every result must have been committed.
        """
        self._changed = changed_files(self._watched, scope.workspace)
        differences, run_history = self._differences(scope), RunHistory(self._run, scope)
        if run_history.staleness():
            return True
        self._judged, self.to_confirm = differences, run_history.drift.to_confirm
        if run_history.drift.changes:
            known = {
                each["path"] for e in entries(events_of(self._run, EventKind.DRIFT_NOTICED)) for each in e.data["files"]
            }
            if news := [change.model_dump() for change in run_history.drift.changes if change.path not in known]:
                with self._writer.change() as c:
                    c.record(EventKind.DRIFT_NOTICED, files=news)
        return False
