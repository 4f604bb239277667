"""Makes the cards of a plan's steps from the state of their run."""

from collections import Counter
from collections.abc import Iterator

from django.urls import reverse

from runs.access import Rights
from runs.engine.checks.findings import Code, Finding, groups_in
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.diff import FieldChange, PlanDiff, StepChange
from runs.engine.plans.references import steps_named
from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.changed_files import file_changes
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import Json, JsonObject, as_text, counted
from runs.models import Origin
from runs.state.comments import comments_of, digest_of
from runs.state.run_state import RunState
from runs.state.searches import nested_calls_of, trials_of
from runs.state.usage import Forecast, waiting_notice
from runs.web.forms.fields import fields_of
from runs.web.presenters import previews, schedules
from runs.web.presenters.allowing import Offers
from runs.web.presenters.arguments import Argument, gist
from runs.web.presenters.cards import Card, Group
from runs.web.presenters.file_choices import named_file
from runs.web.presenters.fixes import Fixer
from runs.web.presenters.flags import STATUS_BADGES, Badge, Flag
from runs.web.presenters.items import items_of
from runs.web.presenters.nested_calls import CallList
from runs.web.presenters.outputs import output_of_step, skipped_files, terminal_of
from runs.web.presenters.searches import problem_in_words, search_gist, search_tree

_ANOTHER_FILE_HELPS = (
    Code.PATH_DENIED,
    Code.PATH_TRAVERSAL,
    Code.MISSING_FILE,
    Code.UNUSABLE_FILE,
    Code.INVALID_ARGUMENT,
)


def cards(state: RunState, rights: Rights, diff: PlanDiff) -> list[Card]:
    shared, counts = _SharedByCards(state, rights, diff), Counter(step.id for step in state.plan.steps)
    # In the order of running: a replan's new steps have the highest ids, and often come first.
    places = {step: place for place, step in enumerate(state.graph.order)}
    made = [
        _CardBuilder(shared, step, str(step.id) if counts[step.id] == 1 else f"{step.id}-{index}").card()
        for index, step in enumerate(sorted(state.plan.steps, key=lambda step: places.get(step.id, len(places))))
    ]
    return sorted(made, key=lambda card: list(Group).index(card.group) if card.group else 0)


class _SharedByCards:
    """What all the cards of one plan share."""

    def __init__(self, state: RunState, rights: Rights, diff: PlanDiff) -> None:
        self.state, self.rights, self.fixer, self.offers = state, rights, Fixer(state), Offers(state, rights)
        self.url = reverse("run", args=[state.run.pk])
        self.changes = {change.step: change for change in diff.steps if state.in_review}
        self.origin = state.run.version.origin if state.run.version else None
        self.nested, self.comments = nested_calls_of(state.run), comments_of(state.run, with_lines=rights.see_all)
        self.previewed, preview = previews.previewed_steps(state), previews.under_review(state)
        if preview and rights.see_all:
            self.nested |= nested_calls_of(state.run, preview.row.number)
        self.only_reads = not any(call.tool.side_effect for call in state.planned.values())
        # A comment on one of these changes stands at its line.
        self.digests = set(map(digest_of, file_changes(preview.changes))) if preview and self.comments else set()
        self.trials = trials_of(state.run) if state.in_review else {}
        self.sources = {step.id: step.sources for step in state.plan.steps if step.depends_on}
        self.findings: dict[int | None, list[Finding]] = {}
        for finding in state.report.findings:
            self.findings.setdefault(finding.step, []).append(finding)


class _CardBuilder:
    """Makes the card of one step."""

    def __init__(self, shared: _SharedByCards, step: Step, key: str) -> None:
        self._shared, self._state, self._rights, self._step, self._key = shared, shared.state, shared.rights, step, key
        self._now = shared.state.step(step.id)
        self._previewed = shared.previewed.get(step.id)
        self._shown = self._previewed.state if self._previewed else self._now
        self._is_tried = self._previewed is not None and self._shown.status is not StepStatus.PENDING
        self._call: PlannedCall | None = shared.state.planned.get(step.id)
        self._search = self._call if self._call and self._call.tool.thinks else None
        self._change: StepChange | None = shared.changes.get(step.id)
        self._is_pending = self._now.status is StepStatus.PENDING
        self._has_side_effect = shared.state.scope.has_side_effect(step.tool)
        self._uses_network = self._call is not None and self._call.uses_network
        resolved = None if self._shown.status is StepStatus.PENDING else self._shown.resolved
        self._is_command = self._call is not None and self._call.tool.changes_unseen and not step.is_loop
        self._command = as_text(resolved.args.get("command", "")) if resolved and self._is_command else ""
        self._terminal = terminal_of(self._shown.output) if self._is_command else None
        self._items = items_of(shared.state, shared.rights, step, self._shown) if step.is_loop else None
        self._warnings = tuple(dict.fromkeys(resolved.warnings)) if resolved else ()
        self._findings = [f for f in shared.findings.get(step.id, []) if not self._is_said_elsewhere(f)]
        self._blocking = [f for f in self._findings if f.blocks and f not in shared.state.overridden]
        has_not_started = self._is_pending or self._now.status is StepStatus.WAITING
        self._may_edit = shared.state.is_editable and shared.rights.edit and has_not_started
        self._is_unique = key == str(step.id)
        self._can_edit = self._may_edit and self._is_unique

    def card(self) -> Card:
        shared, state, step, now = self._shared, self._state, self._step, self._now
        arguments = tuple(self._arguments())
        placed = {f"args.{argument.name}" for argument in arguments} | {"for_each"}
        shown = self._shown
        at_step = [each for each in self._findings if each.field not in placed and not previews.path_of(each)]
        later = state.graph.needed_by[step.id]
        return Card(
            key=self._key,
            run=state.run.pk,
            url=f"{shared.url}/steps/{step.id}",
            step=step,
            gist=search_gist(step.args) if self._search else gist(step),
            tone=self._tone(),
            badges=tuple(self._badges()),
            arguments=arguments,
            flags=tuple(map(self._flag, at_step)),
            list_flags=tuple(self._flag(each) for each in self._findings if each.field == "for_each"),
            items=self._items,
            warnings=self._warnings,
            changes=self._planners_changes(),
            file_diff=self._file_diff(),
            files=previews.waiting_files(state, step.id),
            blocked_files=sum(1 for f in self._blocking if previews.path_of(f) and f.code is not Code.CHANGED_SINCE),
            state=now,
            previewed=self._previewed,
            shown=shown,
            group=self._group(),
            command=self._command,
            terminal=self._terminal,
            skipped_files=skipped_files(shown.output) if self._call and self._call.file_glob is not None else [],
            dropped=shown.changes.dropped if shown.changes else (),
            output=None if step.is_loop else output_of_step(state, step.id, shown),
            waiting=waiting_notice(state.progress, step.id) if shown.status is StepStatus.RUNNING else "",
            spend=state.spend_of(step.id),
            is_open=self._is_open(),
            can_edit=self._can_edit,
            needs_json=self._may_edit and any(f.code in (Code.INVALID_PLAN, Code.DUPLICATE_ID) for f in self._findings),
            can_comment=self._rights.edit and self._is_unique and not state.run.has_ended,
            comments=[c for c in shared.comments.get(step.id, []) if not (c.line and c.line.digest in shared.digests)],
            used_by=tuple(other for other in later if step.id in shared.sources[other]),
            awaited_by=tuple(other for other in later if step.id not in shared.sources[other]),
            also_skipped=self._also_skipped(),
            rights=self._rights,
            run_has_ended=state.run.has_ended,
            is_external=state.run.is_external,
            waits_for_workspace=state.workspace_notice is not None,
            estimate=Forecast.of(self._call) if self._call else None,
            search=search_tree(state, self._search, may_steer=self._rights.decide) if self._search else None,
            nested=CallList.of(state, shared.nested.get(step.id, [])),
            trial=shared.trials.get(step.id),
            can_try_judge=self._can_edit
            and state.in_review
            and self._rights.decide
            and bool(step.args.get("examples")),
        )

    def _is_said_elsewhere(self, finding: Finding) -> bool:
        """Whether the step's question or its warnings already say this, as they do once it has its real values."""
        is_for_person = finding.effect in (Effect.CONFIRM, Effect.APPROVAL)
        return finding.message in self._warnings or (not self._is_pending and is_for_person)

    def _group(self) -> Group | None:
        if self._previewed is None:
            return Group.FINISHED if self._shared.previewed else None
        return Group.NOT_TRIED if self._previewed.is_not_tried else Group.TRIED

    def _tone(self) -> str:
        if self._blocking:
            return "red"
        if self._is_partly_done() or (self._previewed and self._previewed.changed_after):
            return "amber"
        if self._shown.status in STATUS_BADGES:
            return STATUS_BADGES[self._shown.status][1]
        return "amber" if self._has_side_effect else "grey"

    def _is_partly_done(self) -> bool:
        has_gap = any(gap.step == self._step.id for gap in self._state.missing)
        return has_gap and self._now.status is StepStatus.SUCCEEDED

    def _is_replanned(self) -> bool:
        return self._change is not None and self._shared.origin == Origin.REPLAN

    def _is_open(self) -> bool:
        if any(not previews.path_of(finding) for finding in self._blocking):
            return True
        if self._group() is Group.TRIED:
            # The diff and the terminal block show what it does, unless its output is what the run is for.
            is_answer = self._step.id == self._state.result_step and self._shared.only_reads
            has_failed = self._shown.status is StepStatus.FAILED and not self._is_command
            return is_answer or has_failed or any(not previews.path_of(finding) for finding in self._findings)
        if self._blocking or self._is_replanned():
            return True
        if self._state.run.is_external and not self._state.is_editable:
            return False  # once the agent is at work, its calls matter more than the steps to come
        works_on_its_own = self._call is not None and not self._call.tool.nestable and not self._call.tool.repeatable
        return self._is_pending and any((self._has_side_effect, self._uses_network, self._findings, works_on_its_own))

    def _planners_changes(self) -> tuple[FieldChange, ...]:
        change = self._change
        return change.fields if change and change.kind == "changed" and self._shared.origin != Origin.HUMAN else ()

    def _also_skipped(self) -> tuple[int, ...]:
        asks = self._now.status in (StepStatus.WAITING, StepStatus.UNKNOWN) and not self._state.run.has_ended
        return tuple(self._state.graph.after([self._step.id])) if asks else ()

    def _flag(self, finding: Finding) -> Flag:
        if finding not in self._blocking:
            return Flag(finding, is_overridden=finding.blocks)
        offer = self._shared.offers.beside(finding)
        if not self._can_edit:
            return Flag(finding, offer=offer)
        return Flag(finding, tuple(self._shared.fixer.fixes(finding)), self._can_pick_file(finding), offer)

    def _can_pick_file(self, finding: Finding) -> bool:
        named = named_file(self._call, finding.field)
        return named is not None and named.must_exist and finding.code in _ANOTHER_FILE_HELPS and self._rights.see_all

    def _arguments(self) -> Iterator[Argument]:
        step = self._step
        for field in fields_of(self._state.scope.catalog.get(step.tool), step.args):
            own = [finding for finding in self._findings if finding.field == f"args.{field.name}"]
            if own or field.name in step.args:
                tables = self._tables(field.name)
                is_input = tables is None and self._invites_edit(own)
                value, is_real = self._value(field.name)
                if self._search and field.name == "problem":
                    value = problem_in_words(value)
                sources = tuple(sorted(steps_named(step.args.get(field.name)))) if is_real else ()
                flags = tuple(map(self._flag, own))
                yield Argument(field.name, value, is_real, flags, tables, field if is_input else None, sources)

    def _value(self, name: str) -> tuple[Json, bool]:
        """An argument as it is written, or its real value if the preview gives that, and which of the two it is."""
        resolved = self._shown.resolved if self._group() is Group.NOT_TRIED else None
        if resolved and name in resolved.args and not self._step.is_loop:
            return resolved.args[name], True
        return self._step.args.get(name, ""), False

    def _tables(self, name: str) -> JsonObject | None:
        value = self._step.args.get(name)
        is_known = self._search is not None and self._search.step is self._step and not steps_named(value)
        return schedules.tables(value) if is_known and schedules.is_schedule(value) else None

    def _invites_edit(self, findings: list[Finding]) -> bool:
        # Offline, a replan holds only a copy of the failed step, for a person to put right.
        is_added = self._change is not None and self._change.kind == "added"
        is_copy = is_added and self._is_replanned() and not self._state.scope.has_model
        return self._can_edit and (is_copy or any(finding in self._blocking for finding in findings))

    def _badges(self) -> Iterator[Badge]:
        if change := self._change:
            yield change.kind.capitalize(), "green" if change.kind == "added" else "accent"
            if change.undoes:
                yield "Undoes an edit", "amber"
        if self._step.is_loop:
            yield "Loop", "grey"
        if self._call and self._has_side_effect and not self._is_tried:
            yield self._effect(self._call), "amber"
        if self._uses_network and not (self._previewed and self._has_side_effect):
            yield "Uses the network", "amber"
        if self._blocking:
            yield "Blocked" if any(f.effect is Effect.DENY for f in self._blocking) else "Needs an override", "red"
        elif any(finding.blocks for finding in self._findings):
            yield "Overridden", "amber"
        asked = groups_in(self._findings) if self._state.in_review else self._now.awaited_groups
        yield from ((f"Needs {group}", "amber") for group in asked if group in self._state.missing_approvals.groups)
        yield from self._preview_badges(self._previewed) if self._previewed else self._status_badges()

    def _effect(self, call: PlannedCall) -> str:
        if self._previewed and previews.is_irreversible(call):
            return "Cannot be reverted"
        if call.tool.changes_unseen:
            return "Runs a command"
        if call.file_glob is not None or call.tool.judged_by_paths_alone or (call.is_loop and call.tool.contained):
            return "Changes files"
        return "Changes a file" if call.paths and call.tool.strict_paths else "Has a side effect"

    def _preview_badges(self, previewed: previews.PreviewedStep) -> Iterator[Badge]:
        status, exit_code = self._shown.status, self._terminal and self._terminal.exit_code
        if status is not StepStatus.SUCCEEDED:
            if status in STATUS_BADGES:
                yield STATUS_BADGES[status]
            return
        if previewed.changed_after:
            yield "Files changed after it", "amber"
        if previewed.file_count:
            yield counted(previewed.file_count, "file"), "grey" if self._blocking else "green"
        if exit_code is not None:
            yield f"Exit {exit_code}", "amber" if exit_code or previewed.changed_after else "green"
        elif not previewed.file_count:
            yield "Worked", "green"

    def _status_badges(self) -> Iterator[Badge]:
        status = self._now.status
        if self._state.is_editable and status in (StepStatus.SUCCEEDED, StepStatus.SKIPPED):
            yield f"{STATUS_BADGES[status][0]}, locked", "grey"
        elif status is StepStatus.RUNNING and self._step.id in self._state.held:
            yield "Held", "amber"
        elif status is StepStatus.CANCELLED and self._state.run.is_external:
            yield "Not done", "grey"
        elif status is StepStatus.CANCELLED and self._now.started_at:
            yield "Stopped part-way", "grey"
        elif self._is_partly_done():
            yield "Partly done", "amber"
        elif status in STATUS_BADGES:
            yield STATUS_BADGES[status]

    def _file_diff(self) -> FileDiff | None:
        state, call = self._state, self._call
        if self._group() is Group.TRIED:
            return None  # the preview's diff shows it
        if not (state.is_editable and self._is_pending):
            diff = self._now.resolved.preview if self._now.resolved else None
            # A diff with no lines only says what the step would do, and its output says what it did.
            return None if diff and self._now.has_output and not (diff.lines or diff.warnings) else diff
        # A diff shows the file's text, which a requester could otherwise read without any approval.
        may_see = self._rights.see_all and len(state.plan.steps) <= state.scope.policy.max_steps
        return call.file_diff() if may_see and call and call.step is self._step else None
