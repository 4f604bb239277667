"""Saved plans, schedules and standing approvals. Their text is content of the system chain."""

from datetime import date
from functools import cached_property, lru_cache

from django.db import models
from pydantic import BaseModel

from runs.engine.cron import Times
from runs.engine.saved.document import Document
from runs.engine.values import JsonObject
from runs.models.projects import Project
from runs.models.record import Content
from runs.models.users import User


class SavedPlan(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="saved_plans")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    name = models.ForeignKey(Content, models.PROTECT, related_name="+")  # as in its newest version
    newest = models.PositiveIntegerField()  # the number of the only version that can be started
    is_removed = models.BooleanField(default=False)  # its rows stay, since runs name them

    @cached_property
    def version(self) -> "SavedVersion":
        return self.versions.select_related("source", "author").get(number=self.newest)

    @property
    def named(self) -> JsonObject:
        """How events name it."""
        return {"project": self.project.name, "saved_plan": self.pk}


class SavedVersion(models.Model):
    """One state of a saved plan. It never changes."""

    saved_plan = models.ForeignKey(SavedPlan, models.PROTECT, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    source = models.ForeignKey(Content, models.PROTECT, related_name="+")
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["saved_plan", "number"], name="one_saved_version_for_each_number")
        ]

    @property
    def document(self) -> Document:
        return _parsed(self.source.body)


@lru_cache(maxsize=64)
def _parsed(body: str) -> Document:
    return Document.model_validate_json(body)


class Work(BaseModel, frozen=True):
    """What a schedule starts: its saved plan with these inputs, or else this task."""

    inputs: JsonObject = {}
    task: str = ""


class Schedule(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="schedules")
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")  # who last saved it, and so asks for its runs
    saved_plan = models.ForeignKey(SavedPlan, models.PROTECT, null=True, related_name="schedules")
    source = models.ForeignKey(Content, models.PROTECT, related_name="+")  # its `Work`. Each edit makes a new one
    cron = models.CharField(max_length=200)
    zone = models.CharField(max_length=64)
    next_at = models.DateTimeField(null=True, db_index=True)  # none while it is paused
    is_removed = models.BooleanField(default=False)

    @property
    def times(self) -> Times:
        return Times(self.cron, self.zone)

    @property
    def work(self) -> Work:
        return Work.model_validate(self.source.value)

    @property
    def is_paused(self) -> bool:
        return self.next_at is None

    @property
    def named(self) -> JsonObject:
        """How events name it."""
        return {"project": self.project.name, "schedule": self.pk}


class Firing(models.Model):
    """What became of one of a schedule's times: a run, or the reason why there is none."""

    schedule = models.ForeignKey(Schedule, models.PROTECT, related_name="firings", db_index=False)
    due_at = models.DateTimeField()
    count = models.PositiveIntegerField(default=1)  # times missed in a row share a row, whose `due_at` is the last
    run = models.OneToOneField("Run", models.PROTECT, null=True, related_name="firing")
    reason = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["schedule", "due_at"], name="each_time_fires_once")]


class Terms(BaseModel, frozen=True):
    """All that a standing approval covers."""

    document_hash: str
    inputs: JsonObject
    until: date  # its last day, in UTC
    paths: tuple[str, ...]  # gitignore patterns for the files that may change
    steps: tuple[int, ...]  # those whose late values need no confirmation
    tools: dict[str, str]  # the fingerprints of the MCP tools that the plan uses
    workspace: str  # in the form that `stored_path` gives


class StandingApproval(models.Model):
    """One person's approval, given beforehand, of the runs of one version of a saved plan with fixed inputs."""

    version = models.ForeignKey(SavedVersion, models.PROTECT, related_name="standing_approvals")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    source = models.ForeignKey(Content, models.PROTECT, related_name="+")  # its `Terms`
    seq = models.PositiveIntegerField()  # of the signed event in the system chain that names those
    created_at = models.DateTimeField()
    is_revoked = models.BooleanField(default=False)

    @cached_property
    def terms(self) -> Terms:
        return Terms.model_validate(self.source.value)

    @property
    def named(self) -> JsonObject:
        """How events name it."""
        return self.version.saved_plan.named | {"version": self.version.number, "standing_approval": self.pk}
