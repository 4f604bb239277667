"""The shape of each kind of event's `data`. It is checked when an event is recorded, and gives readers typed fields.

Events are never rewritten, so a field that is added to a shape needs a default, and no field changes its meaning.
"""

from collections.abc import Callable
from datetime import date, datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from runs.engine.cuts import Cut
from runs.engine.planners.modes import Mode
from runs.engine.planners.ranking import Verdict
from runs.engine.toolkit.thoughts import Action
from runs.engine.values import JsonObject, dumps
from runs.models.kinds import EventKind as Kind
from runs.models.users import Role


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


Shape = TypeVar("Shape", bound=Payload)
SHAPES: dict[Kind, type[Payload]] = {}


def check(kind: Kind, data: JsonObject) -> None:
    """Raise an error for a field that is missing, undeclared or of the wrong type: that is a fault in the code."""
    if kind not in SHAPES:
        raise TypeError(f"The data of {kind} has no shape. Declare one in {__name__}.")
    SHAPES[kind].model_validate_json(dumps(data), strict=True, extra="forbid")


def _of(*kinds: Kind) -> Callable[[type[Shape]], type[Shape]]:
    def declare(shape: type[Shape]) -> type[Shape]:
        SHAPES.update(dict.fromkeys(kinds, shape))
        return shape

    return declare


@_of(Kind.RECORD_OPENED)
class OpeningData(Payload):
    public_key: str


@_of(Kind.RECORD_RESTORED, Kind.RUN_RESTORED)
class RestoreData(Payload):
    made_at: datetime
    runs: list[int] = []
    next_run: int = 1


@_of(Kind.CONTENT_REMOVED)
class RemovalData(Payload):
    reason: Literal["age", "value"]
    days: int = 0
    count: int
    stand_ins: dict[str, str]
    stored_files: int = 0  # how many were deleted


@_of(Kind.OFFER_MADE, Kind.OFFER_DISMISSED, Kind.OFFER_REMOVED)
class OfferData(Payload):
    project: str
    tool: str


@_of(Kind.OFFER_ACCEPTED)
class AcceptedOfferData(OfferData):
    read_only: bool


@_of(Kind.POLICY_CHANGED)
class PolicyData(Payload):
    policy_hash: str
    usable: bool
    run: int | None = None  # set if a person added a line that was suggested for this run
    project: str | None = None  # left out for the default project


@_of(Kind.PROJECT_ARCHIVED, Kind.PROJECT_REOPENED)
class ProjectData(Payload):
    project: str


@_of(Kind.PROJECT_ADDED, Kind.PROJECT_CHANGED)
class PlacesData(ProjectData):
    before: dict[str, str | None] | None = None
    after: dict[str, str | None]


@_of(Kind.TARGETS_SET)
class TargetsData(ProjectData):
    count: int


@_of(Kind.MEMBER_REMOVED)
class MemberData(ProjectData):
    user: str


@_of(Kind.MEMBER_ADDED, Kind.MEMBER_CHANGED)
class MemberRoleData(MemberData):
    role: Role
    before: Role | None = None


@_of(Kind.USER_DISABLED, Kind.USER_ENABLED, Kind.LINK_CREATED, Kind.USER_CONNECTED, Kind.USER_DISCONNECTED)
class UserData(Payload):
    user: str


@_of(Kind.USER_CREATED, Kind.ROLE_CHANGED)
class RoleData(UserData):
    role: Role
    before: Role | None = None


@_of(Kind.GROUPS_CHANGED)
class GroupsData(UserData):
    added: list[str]
    removed: list[str]


@_of(Kind.PASSWORD_SET)
class PasswordData(UserData):
    removed: bool = False


@_of(Kind.TOKEN_CREATED, Kind.TOKEN_REVOKED)
class TokenData(UserData):
    token: int
    agent: bool = False


@_of(Kind.RUN_WAITING, Kind.RUN_PAUSED, Kind.RUN_RESUMED, Kind.DRIFT_NOTICED)
@_of(Kind.ALL_PAUSED, Kind.ALL_RESUMED)
@_of(Kind.RUN_FAILED, Kind.RUN_CANCELLED)
class NoData(Payload):
    pass


@_of(Kind.RUN_SUCCEEDED)
class SuccessData(Payload):
    outcome: Literal["done", "partly_done"] | None = None  # version 0.1.0 recorded none


@_of(Kind.RUN_EXPIRED)
class ExpiryData(Payload):
    unanswered: bool = False  # it waited for the answer to the planner's question, not for a review
    silent: bool = False  # it was an external run, in which nothing happened


class ProjectAtSubmission(Payload):
    name: str
    workspace: str


class SavedAtSubmission(Payload):
    plan: int
    version: int
    day: date  # what the value `today` meant


@_of(Kind.RUN_SUBMITTED)
class SubmissionData(Payload):
    execute: bool
    mode: Mode
    copy_of: int | None = None
    reverts: int | None = None
    follows: int | None = None
    preview: bool = False
    alternatives: int = 1
    external: bool = False
    agent_token: int | None = None
    saved: SavedAtSubmission | None = None
    schedule: int | None = None
    due_at: datetime | None = None  # the schedule's time
    project: ProjectAtSubmission | None = None


@_of(Kind.RUN_REPLANNING)
class ReplanningData(Payload):
    trigger: str
    steps: list[int]


@_of(Kind.RUN_OVER_BUDGET)
class BudgetData(Payload):
    step: int | None  # None for the planner
    limit: str


@_of(Kind.RUN_RECOVERED)
class RecoveryData(Payload):
    crashes: int


@_of(Kind.PLANNER_DECLINED)
class NoPlanData(Payload):
    has_looked: bool  # at files, which its words may therefore quote


@_of(Kind.PLANNER_ASKED)
class QuestionData(NoPlanData):
    number: int


@_of(Kind.PLANNER_ANSWERED)
class AnswerData(Payload):
    number: int  # of the question


@_of(Kind.PLANNER_DISCLOSED)
class DisclosureData(Payload):
    event: int  # the one with the question or the reason


@_of(Kind.PLAN_REJECTED, Kind.REVISION_REQUESTED, Kind.PLAN_UNCHANGED)
class VersionData(Payload):
    version: int


@_of(Kind.REVISION_FAILED)
class NoRevisionData(VersionData):
    has_question: bool = False  # its error is a question from the planner


@_of(Kind.RUN_STARTED, Kind.RUN_APPROVED)
class PlanData(VersionData):
    plan_hash: str
    preview_hash: str | None = None  # set if it was approved with a preview


@_of(Kind.PLAN_PROPOSED, Kind.PLAN_EDITED, Kind.PLAN_DRIFTED)
class NewVersionData(PlanData):
    origin: str
    planner: str | None
    trigger: str | None = None


@_of(Kind.PLAN_REPLANNED)
class ReplanData(NewVersionData):
    replan: int
    failed: list[int]
    finished: list[int]
    usage: dict[str, float | None]


class ForGroupsData(Payload):
    for_groups: list[str] = []  # those that the policy asked, and that the actor was in
    awaited_groups: list[str] = []  # those that it still waited for afterwards


@_of(Kind.PLAN_APPROVED)
class ApprovalData(PlanData, ForGroupsData):
    policy_hash: str
    approvers: list[str] = []
    needed: int = 1
    by_policy: str | None = None
    standing_approval: int | None = None


@_of(Kind.SAVED_PLAN_REMOVED)
class SavedPlanData(Payload):
    project: str
    saved_plan: int


@_of(Kind.SAVED_PLAN_SAVED)
class SavedVersionData(SavedPlanData):
    version: int
    document_hash: str
    from_run: int | None


@_of(Kind.STANDING_GIVEN, Kind.STANDING_REVOKED)
class StandingApprovalData(SavedPlanData):
    version: int
    standing_approval: int
    until: date | None = None


@_of(Kind.STANDING_NOT_USED)
class UnusedApprovalsData(Payload):
    standing_approvals: list[int]


@_of(Kind.SCHEDULE_PAUSED, Kind.SCHEDULE_RESUMED, Kind.SCHEDULE_REMOVED)
class ScheduleData(Payload):
    project: str
    schedule: int


@_of(Kind.SCHEDULE_SAVED)
class ScheduleTimesData(ScheduleData):
    saved_plan: int | None  # None if it starts a task
    cron: str
    zone: str


@_of(Kind.SCHEDULE_MISSED)
class MissedTimesData(ScheduleData):
    first: datetime
    last: datetime
    count: int


@_of(Kind.PREVIEW_REQUESTED)
class PreviewRequestData(Payload):
    version: int | None  # None if there is no plan yet


@_of(Kind.PREVIEW_STARTED, Kind.PREVIEW_READY, Kind.PREVIEW_FAILED, Kind.PREVIEW_STALE)
class PreviewData(Payload):
    version: int | None  # None if it is an alternative's, or its check's
    preview: int
    preview_hash: str | None = None
    alternative: int | None = None


@_of(Kind.ALTERNATIVE_FAILED, Kind.ALTERNATIVE_CHECKING, Kind.ALTERNATIVE_PRUNED)
class AlternativeData(Payload):
    alternative: int


@_of(Kind.ALTERNATIVE_STARTED)
class BranchData(AlternativeData):
    parent: int | None  # the one that it is to mend


@_of(Kind.ALTERNATIVE_WRITTEN)
class AlternativePlanData(AlternativeData):
    planner: str
    plan_hash: str
    same_as: int | None


@_of(Kind.ALTERNATIVE_MEASURED)
class VerdictData(AlternativeData):
    verdict: Verdict


@_of(Kind.ALTERNATIVE_CHOSEN)
class ChoiceData(AlternativeData):
    version: int
    preview: int


@_of(Kind.CHANGES_COMMITTED, Kind.CHANGES_APPLIED, Kind.CHANGES_ABANDONED)
class ChangesData(Payload):
    count: int
    step: int | None = None
    item: int = 0
    from_preview: int | None = None


class PlaceData(Payload):
    step: int | None  # None for the planner
    preview: int | None = None  # the number of the preview in which this happened


@_of(Kind.STEP_COMMENTED, Kind.SEARCH_ENDED)
class StepData(PlaceData):
    step: int
    item: int = 0  # set if it is about one item of a loop, counted from 1


@_of(Kind.STEP_REJECTED, Kind.STEP_WITHDRAWN)
class AttemptData(StepData):
    attempt: int


@_of(Kind.STEP_CONFIRMED)
class ConfirmationData(AttemptData, ForGroupsData):
    pass


@_of(Kind.STEP_WAITING, Kind.STEP_STARTED)
class ToolCallData(AttemptData):
    tool: str
    side_effect: bool | None = None
    items: int | None = None  # for a loop: how many it has
    kept: int = 0  # how many of them had finished before, and do not run again


@_of(Kind.STEP_SUCCEEDED, Kind.STEP_FAILED, Kind.STEP_UNKNOWN, Kind.STEP_INTERRUPTED, Kind.STEP_RETRYING)
@_of(Kind.STEP_CANCELLED, Kind.STEP_SKIPPED)
class StepEndData(StepData):
    attempt: int | None = None
    verbatim: bool = False
    cut: Cut | None = None
    from_preview: int | None = None  # it did not run again: its result is that of this preview
    because: int | None = None  # the skipped step that this one depends on


@_of(Kind.STEP_SETTLED)
class SettlementData(AttemptData):
    decision: Literal["done", "retry"]


@_of(Kind.STEP_LATE)
class LateOutcomeData(AttemptData):
    outcome: str


@_of(Kind.TOOL_STARTED, Kind.TOOL_SUCCEEDED, Kind.TOOL_FAILED, Kind.TOOL_REFUSED, Kind.CALL_GIVEN_UP)
class NestedCallData(PlaceData):
    key: str
    cut: Cut | None = None


@_of(Kind.OUTSIDE_HELD, Kind.OUTSIDE_EDITED, Kind.OUTSIDE_SUCCEEDED, Kind.OUTSIDE_FAILED, Kind.OUTSIDE_UNKNOWN)
class OutsideCallData(Payload):
    call: int
    tool: str
    step: int | None = None  # the step of the plan that it is


@_of(Kind.OUTSIDE_ALLOWED, Kind.OUTSIDE_DENIED)
class CallDecisionData(OutsideCallData):
    basis: Literal["plan", "policy", "grant", "person", "agent"]
    grant: int | None = None


@_of(Kind.OUTSIDE_APPROVED)
class CallApprovalData(OutsideCallData, ForGroupsData):
    approvers: list[str]
    needed: int
    policy_hash: str


@_of(Kind.DOCUMENT_PROPOSED)
class DocumentData(OutsideCallData):
    revision: int


@_of(Kind.DOCUMENT_COMMENTED)
class DocumentCommentData(DocumentData):
    block: int | None  # None for a comment on the whole plan


@_of(Kind.PLAN_DEPARTED)
class DepartureData(OutsideCallData):
    plan_version: int | None  # None if the run has no plan
    resembles: int | None  # a step


class GrantData(Payload):
    grant: int
    tool: str
    # Both are set for a grant that lasts until a date, whose events are in the system chain.
    project: str | None = None
    owner: str | None = None


@_of(Kind.GRANT_APPROVED)
class GrantApprovalData(GrantData):
    approvers: list[str]
    needed: int


@_of(Kind.GRANT_GIVEN)
class NewGrantData(GrantApprovalData):
    expires_at: datetime | None
    plan_call: int | None  # the call whose plan it came with


@_of(Kind.GRANT_REVOKED)
class GrantEndData(GrantData):
    because: Literal["new_plan", "restore"] | None  # None if a person revoked it


@_of(Kind.THOUGHTS_RECORDED)
class ThoughtsData(StepData):
    batch: int
    count: int


@_of(Kind.THOUGHT_STEERED)
class SteerData(StepData):
    thought: int
    action: Action


@_of(Kind.SEARCH_HELD, Kind.SEARCH_RELEASED)
class HoldData(StepData):
    point: int | None = None  # where the search stood, once it had stopped. None for a person's request


@_of(Kind.SEARCH_STEPPING)
class SteppingData(StepData):
    each_level: bool


@_of(Kind.SEARCH_STEERED)
class SteeredData(StepData):
    point: int
    count: int


@_of(Kind.JUDGE_REQUESTED, Kind.JUDGE_TESTED)
class JudgeData(StepData):
    version: int


@_of(Kind.CALL_STARTED)
class ModelCallData(Payload):
    call: int
    step: int | None  # None for the planner
    model: str


@_of(Kind.CALL_SUCCEEDED, Kind.CALL_FAILED, Kind.CALL_LOST)
class ModelUsageData(ModelCallData):
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_micro_usd: int | None
    turned_away: int = 0
