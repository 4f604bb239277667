from runs.models import mentions, notices  # noqa: F401  (Django finds a model by its import)
from runs.models.alternatives import Alternative
from runs.models.changes import AppliedChanges, StoredFile
from runs.models.grants import Grant
from runs.models.heartbeats import Duty, Heartbeat
from runs.models.jobs import Job, Queue
from runs.models.kinds import EventKind
from runs.models.members import Member
from runs.models.offers import OutsideTool
from runs.models.outside import Basis, CallApproval, CallState, OutsideCall
from runs.models.pause import Pause
from runs.models.previews import Preview, PreviewStatus
from runs.models.projects import Project
from runs.models.record import Chain, Content, Event
from runs.models.recurring import Firing, SavedPlan, SavedVersion, Schedule, StandingApproval
from runs.models.runs import Approval, Cause, Origin, Run, RunOutcome, RunStatus, Version
from runs.models.spending import DailySpend
from runs.models.steps import Attempt, Call, CallStatus, Progress, ResolvedCall, Step
from runs.models.users import Role, Token, User

__all__ = [
    "Alternative",
    "AppliedChanges",
    "Approval",
    "Attempt",
    "Basis",
    "Call",
    "CallApproval",
    "CallState",
    "CallStatus",
    "Cause",
    "Chain",
    "Content",
    "DailySpend",
    "Duty",
    "Event",
    "EventKind",
    "Firing",
    "Grant",
    "Heartbeat",
    "Job",
    "Member",
    "Origin",
    "OutsideCall",
    "OutsideTool",
    "Pause",
    "Preview",
    "PreviewStatus",
    "Progress",
    "Project",
    "Queue",
    "ResolvedCall",
    "Role",
    "Run",
    "RunOutcome",
    "RunStatus",
    "SavedPlan",
    "SavedVersion",
    "Schedule",
    "StandingApproval",
    "Step",
    "StoredFile",
    "Token",
    "User",
    "Version",
]
