from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from django.db import models
from django.utils import timezone
from pydantic import BaseModel

from runs.engine.checks.drift import FileChange
from runs.engine.checks.findings import Finding
from runs.engine.plans.schema import Plan
from runs.models.previews import Preview, PreviewStatus
from runs.models.projects import Project, path_from
from runs.models.record import Content
from runs.models.sight import EVERYTHING, Sight
from runs.models.users import User


class RunStatus(models.TextChoices):
    PLANNING = "planning", "Planning"
    REVIEW = "review", "Needs review"
    RUNNING = "running", "Running"
    WAITING = "waiting", "Needs a person"
    SUCCEEDED = "succeeded", "Succeeded"
    FAILED = "failed", "Failed"
    REJECTED = "rejected", "Rejected"
    CANCELLED = "cancelled", "Cancelled"
    EXPIRED = "expired", "Expired"
    APPROVED = "approved", "Approved"


LIVE = (RunStatus.PLANNING, RunStatus.REVIEW, RunStatus.RUNNING, RunStatus.WAITING)


class RunOutcome(models.TextChoices):
    """How much of its task a run has done. A run that has succeeded has one of the first two."""

    DONE = "done", "Done"
    PARTLY_DONE = "partly_done", "Partly done"
    DECLINED = "declined", "Declined"  # by the planner. The run's status is `failed`


class OpenQuestion(models.TextChoices):
    """The planner waits for an answer. The question itself is in the record."""

    PLAIN = "plain"
    MAY_QUOTE = "may_quote"  # written after a look at files, and so hidden from the requester role


class Origin(models.TextChoices):
    PLANNER = "planner"
    HUMAN = "human"
    REVISION = "revision"
    REPLAN = "replan"
    DRIFT = "drift"
    CHOICE = "choice"  # a person took another of the alternatives


class Cause(BaseModel, frozen=True):
    """Why a run needed a new version that no person asked for."""

    trigger: Literal["failed", "unmet", "files", "policy", "tools", "preview", "apply", "departed", "standing"]
    steps: tuple[int, ...] = ()
    detail: str = ""
    files: tuple[FileChange, ...] = ()

    @property
    def first_line(self) -> str:
        """To stand under the headline, so without naming its one step again."""
        line = self.detail.partition("\n")[0]
        return line.removeprefix(f"Step {self.steps[0]} failed. ") if len(self.steps) == 1 else line

    @property
    def further_lines(self) -> str:
        """The rest of a long error, such as the end of a command's output."""
        return self.detail.partition("\n")[2]

    @property
    def headline(self) -> str:
        steps = f"step{'s' * (len(self.steps) > 1)} {', '.join(map(str, self.steps))}"
        return {
            "failed": f"{steps} failed",
            "unmet": f"{steps} did not give what was expected",
            "files": f"{len(self.files)} files changed" if len(self.files) > 1 else "a file changed",
            "policy": "the policy changed",
            "tools": "a tool changed",
            "preview": f"{steps} failed in the preview",
            "apply": "the changes could not be applied",
            "standing": "its standing approval ended",
            "departed": f"a call departed from {steps if self.steps else 'the plan'}",
        }[self.trigger]


class RunQuerySet(models.QuerySet["Run"]):
    def with_details(self) -> Self:
        """The runs with the related rows that a page, a worker and the API read."""
        version = ("version__source", "version__files", "version__author")
        return self.select_related("project", "requester", "task", "error", "chain", "preview", *version)


class Run(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="runs")
    # The folder that was the project's workspace when the run was submitted, with links resolved. See `stored_path`.
    stored_workspace = models.TextField()
    requester = models.ForeignKey(User, models.PROTECT, related_name="runs")
    task = models.ForeignKey(Content, models.PROTECT, related_name="+")
    execute = models.BooleanField(default=True)
    is_external = models.BooleanField(default=False)  # an outside agent carries it out, and asks before each call
    # Its workspace is that agent's folder, maybe on another machine.
    has_own_folder = models.BooleanField(default=False)
    agent_token = models.PositiveBigIntegerField(null=True)  # the id of the agent token that submitted it, if one did
    reverts = models.ForeignKey("Run", models.PROTECT, null=True, related_name="reverted_by")
    # For a follow-up: the run that it follows, and the first run of their thread.
    follows = models.ForeignKey("Run", models.PROTECT, null=True, related_name="+")
    thread = models.ForeignKey("Run", models.PROTECT, null=True, related_name="+")
    saved_version = models.ForeignKey("SavedVersion", models.PROTECT, null=True, related_name="runs")
    idempotency_key = models.CharField(max_length=64, null=True)  # noqa: DJ001  (NULLs never collide)
    created_at = models.DateTimeField()

    status = models.CharField(max_length=16, choices=RunStatus)
    status_since = models.DateTimeField()
    outcome = models.CharField(max_length=16, choices=RunOutcome, blank=True, default="")
    version = models.ForeignKey("Version", models.PROTECT, null=True, related_name="+")
    expires_at = models.DateTimeField(null=True)
    error = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")
    reported_result = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    open_question = models.CharField(max_length=16, choices=OpenQuestion, blank=True, default="")
    is_paused = models.BooleanField(default=False)
    is_over_budget = models.BooleanField(default=False)
    replans = models.PositiveIntegerField(default=0)

    # The newest version's latest preview. Once the run is approved, it is the one that was approved, if any was.
    preview = models.ForeignKey(Preview, models.PROTECT, null=True, related_name="+", db_index=False)
    wants_preview = models.BooleanField(default=False)
    # Someone who may has started looking and previewing. An edit by someone who may not ends that.
    may_look = models.BooleanField(default=False)
    mends = models.PositiveIntegerField(default=0)  # the replans after failed previews, since a person last asked
    wanted_plans = models.PositiveIntegerField(default=1)  # more than one are alternatives

    # The lease. These columns say who works on the run, and are no part of the record.
    fence = models.PositiveIntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, db_index=True)  # when the reaper sends a job, unless one has come
    wakes = models.PositiveIntegerField(default=0)
    crashes = models.PositiveIntegerField(default=0)
    # The workspace, while a change set of this run is being applied to it. Only one run at a time can hold it.
    applying_to = models.TextField(null=True)  # noqa: DJ001  (NULLs never collide)

    objects = RunQuerySet.as_manager()

    UNKNOWN_WORKSPACE = ""  # a run of version 0.1.0 can have this, until `serve` next starts

    sight: Sight = EVERYTHING  # no column: how much of it is shown to the person for whom it was loaded

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["requester", "idempotency_key"], name="one_run_for_each_key"),
            models.UniqueConstraint(
                fields=["applying_to"], condition=models.Q(applying_to__isnull=False), name="one_run_applies_at_a_time"
            ),
        ]
        indexes = [models.Index(fields=["status", "status_since"], name="runs_by_status")]

    @property
    def workspace(self) -> Path:
        return path_from(self.stored_workspace) if self.stored_workspace else self.project.workspace

    @property
    def is_workspace_served(self) -> bool:
        """Whether the run's workspace is its project's now. While it is not, the run can only wait or be ended."""
        return self.is_external or self.project.has_workspace(self.workspace)

    @property
    def has_ended(self) -> bool:
        return self.status not in LIVE

    @property
    def has_worker(self) -> bool:
        return self.lease_until is not None and self.lease_until > timezone.now()

    @property
    def is_previewing(self) -> bool:
        return self.preview is not None and self.preview.status == PreviewStatus.RUNNING

    @property
    def ready_preview_hash(self) -> str:
        """Empty if it has no preview that is ready."""
        return self.preview.hash if self.preview and self.preview.status == PreviewStatus.READY else ""

    def has_unapplied_preview(self) -> bool:
        """Whether it has a preview whose changes have not been committed to the workspace."""
        return self.preview_id is not None and not self.applied.filter(preview=self.preview_id).exists()

    @property
    def awaits_start(self) -> bool:
        """Whether it waits, with no plan yet, for someone to start looking and previewing."""
        has_no_plan = self.version_id is None and not self.is_external
        return self.status == RunStatus.WAITING and has_no_plan and not self.open_question

    @property
    def needs_planner(self) -> bool:
        return self.status == RunStatus.PLANNING and not self.is_previewing

    @property
    def needs_worker(self) -> bool:
        if self.is_external:
            return self.needs_planner
        return self.status in (RunStatus.PLANNING, RunStatus.RUNNING) or self.is_previewing or bool(self.applying_to)

    @property
    def is_editable(self) -> bool:
        is_at_rest = self.status == RunStatus.WAITING and self.is_paused and self.version_id is not None
        return self.status == RunStatus.REVIEW or is_at_rest

    @property
    def is_plan_hidden(self) -> bool:
        return self.version is not None and not self.sight.sees_version(self.version.number)

    @property
    def plan(self) -> Plan:
        """The newest version's plan; empty until there is one."""
        return self.version.plan if self.version else Plan()

    def with_version(self, version: "Version") -> "Run":
        """The run as it would be with this version, such as an alternative's. It must not be saved."""
        other = copy(self)
        other.version = version
        return other


class Version(models.Model):
    """One state of a run's plan. It never changes, except that `blocked` and `groups` are kept up to date for lists.

    The plan of an alternative, or of its check, belongs to no run and has the number 0. It can only be previewed.
    """

    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    source = models.ForeignKey(Content, models.PROTECT, related_name="+")
    plan_hash = models.CharField(max_length=64)
    origin = models.CharField(max_length=16, choices=Origin)
    author = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    planner = models.CharField(max_length=200)  # the model's name, or "offline"; empty for a person's version
    findings = models.ForeignKey(Content, models.PROTECT, related_name="+")
    blocked = models.PositiveIntegerField()
    groups = models.JSONField(default=list)  # those whose approval its findings ask for
    files = models.ForeignKey(Content, models.PROTECT, related_name="+")  # path -> fingerprint
    diff = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")  # against the version before
    cause = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField()

    OFFLINE = "offline"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_version_for_each_number")]

    @property
    def its_run(self) -> Run:
        """For a version that is known to be a run's, as any with a number is."""
        assert self.run is not None
        return self.run

    @property
    def sight(self) -> Sight:
        """That of the run through which it was loaded."""
        return self.run.sight if Version.run.is_cached(self) and self.run else EVERYTHING

    @property
    def plan(self) -> Plan:
        plan = _parsed(self.source.body)
        return plan if self.sight.sees_version(self.number) else self.sight.outline(plan)

    @property
    def by(self) -> str:
        if self.author:
            return self.author.username
        return "the offline planner" if self.planner == self.OFFLINE else self.planner or "agentui"


@lru_cache(maxsize=64)
def _parsed(body: str) -> Plan:
    return Plan.model_validate_json(body)


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def of_version(self, version_id: int | None) -> Self:
        """The approvals of one version, in the order in which they were given."""
        return self.filter(version=version_id).select_related("user", "findings", "overridden").order_by("pk")


class Approval(models.Model):
    version = models.ForeignKey(Version, models.PROTECT, related_name="approvals", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")  # none: the policy's own decision
    # Set if the person was not there, and had approved beforehand.
    standing = models.ForeignKey("StandingApproval", models.PROTECT, null=True, related_name="uses")
    policy_hash = models.CharField(max_length=64)
    preview_hash = models.CharField(max_length=64, blank=True, default="")  # empty: approved without a preview
    findings = models.ForeignKey(Content, models.PROTECT, related_name="+")
    overridden = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField()

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "user"], name="one_approval_for_each_person")]

    @property
    def by(self) -> str:
        return self.user.username if self.user else "the policy"

    @property
    def overridden_findings(self) -> list[Finding]:
        return [Finding.model_validate(each) for each in self.overridden.value] if self.overridden else []
