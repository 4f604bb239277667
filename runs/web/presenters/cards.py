"""Each step as the Plan tab shows it. `card_builder` makes the cards."""

from dataclasses import dataclass
from enum import Enum

from runs.access import Rights, why_not_confirm
from runs.engine.plans.diff import FieldChange
from runs.engine.plans.references import steps_named
from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import Json, JsonObject
from runs.state.comments import StepComment
from runs.state.step_state import StepState
from runs.state.usage import Forecast, Spend
from runs.web.presenters import previews
from runs.web.presenters.arguments import Argument
from runs.web.presenters.files import FileList
from runs.web.presenters.flags import Badge, Flag
from runs.web.presenters.items import ItemList
from runs.web.presenters.nested_calls import CallList
from runs.web.presenters.outputs import Output, Terminal
from runs.web.presenters.searches import SearchTree


class Group(Enum):
    """Where a step stands while its plan has a preview."""

    FINISHED = "Already run"
    TRIED = "Tried on a private copy"
    NOT_TRIED = "After you approve"


@dataclass(frozen=True)
class Card:
    key: str  # the step's id, unless a blocked plan uses that twice
    run: int
    url: str
    step: Step
    gist: str
    tone: str
    badges: tuple[Badge, ...]
    arguments: tuple[Argument, ...]
    flags: tuple[Flag, ...]  # those that belong to no one argument
    list_flags: tuple[Flag, ...]  # those about a loop's `for_each`
    items: ItemList | None
    warnings: tuple[str, ...]  # what the check said of the real values, just before the call
    changes: tuple[FieldChange, ...]  # what the planner changed in it
    file_diff: FileDiff | None
    files: FileList | None  # the changes with which a command waits
    blocked_files: int  # how many of its changes have a finding that blocks; those stand at their files
    state: StepState
    previewed: previews.PreviewedStep | None
    shown: StepState  # the step in the preview if it is in one, and otherwise in the run
    group: Group | None
    command: str  # once it has started
    terminal: Terminal | None
    output: Output | None
    skipped_files: list[tuple[str, str]]
    dropped: tuple[str, ...]
    waiting: str  # why it waits for the model's service
    spend: Spend
    is_open: bool
    can_edit: bool
    needs_json: bool
    can_comment: bool
    comments: list[StepComment]
    used_by: tuple[int, ...]  # the steps whose arguments hold its output
    awaited_by: tuple[int, ...]  # the others that come directly after it
    also_skipped: tuple[int, ...]
    rights: Rights
    run_has_ended: bool
    is_external: bool
    waits_for_workspace: bool
    estimate: Forecast | None
    search: SearchTree | None
    nested: CallList | None
    trial: JsonObject | None
    can_try_judge: bool

    @property
    def why_not_confirm(self) -> str | None:
        return self.rights.barred or why_not_confirm(self.rights.groups, self.state.awaited_groups)

    @property
    def has_inputs(self) -> bool:
        return any(argument.input for argument in self.arguments)

    @property
    def has_late_values(self) -> bool:
        """Whether its arguments hold outputs of other steps, so that the plan alone does not show them."""
        return bool(steps_named(self.step.args))

    @property
    def is_running(self) -> bool:
        return self.shown.status is StepStatus.RUNNING

    @property
    def error(self) -> str:
        """A failed command's error quotes its output after the first line, and the terminal block shows that."""
        error = self.shown.error if self.shown.status is StepStatus.FAILED else None
        return (error or "").partition("\n")[0] if self.terminal else error or ""

    @property
    def is_marked_done(self) -> bool:
        """Whether a person said that the step was done, after its outcome had been unknown."""
        return self.state.status is StepStatus.SUCCEEDED and not self.state.has_output

    @property
    def expectations(self) -> list[tuple[str, Json]]:
        return list(self.step.expect.data().items()) if self.step.expect else []
