from functools import cached_property
from operator import not_
from typing import Self

from django.db import models
from pydantic import BaseModel, Field

from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import JsonObject
from runs.models.previews import Preview
from runs.models.record import Content
from runs.models.runs import Run
from runs.models.users import User

_PLACE = ("number", "version", "item")


class ResolvedCall(BaseModel, frozen=True):
    """A call with its references filled in. A confirmation holds only for exactly these values."""

    args: JsonObject
    files: dict[str, str] = {}  # the fingerprint of each file that it would change
    preview: FileDiff | None = None
    reasons: tuple[str, ...] = ()  # why it needs a person
    groups: tuple[str, ...] = Field((), exclude_if=not_)  # if it needs a person, it needs one from each of these
    warnings: tuple[str, ...] = ()  # what the check said of the real values, without stopping the call
    items: "tuple[ResolvedCall, ...] | None" = Field(None, exclude_if=lambda items: items is None)  # a loop's
    is_kept: bool = Field(False, exclude_if=not_)  # in such a list: it has finished before, and does not run again
    inputs_hash: str = Field("", exclude_if=not_)  # for an item that also works on more than its arguments


class StepQuerySet(models.QuerySet["Step"]):
    def unfinished(self) -> Self:
        return self.filter(status__in=[StepStatus.PENDING, StepStatus.WAITING, StepStatus.RUNNING]).order_by("number")

    def with_attempts(self) -> Self:
        return self.select_related("attempt__call", "attempt__file_hashes").order_by("number")

    def with_results(self) -> Self:
        return self.select_related("output", "error", "attempt__call", "attempt__changes", "attempt__confirmed_by")


class _WithoutItems(models.Manager["Step"]):
    def get_queryset(self) -> models.QuerySet["Step"]:
        return super().get_queryset().filter(item=0)


_StepManager = _WithoutItems.from_queryset(StepQuerySet)


class Step(models.Model):
    """The progress of a step, in a run or else in a preview. Its tool and arguments are in the plan.

    An item of a loop has such a row too, with its loop's number. Only `Step.with_items` gives those.
    """

    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="steps", db_index=False)
    preview = models.ForeignKey(Preview, models.PROTECT, null=True, related_name="steps", db_index=False)
    place = models.PositiveIntegerField(default=0)  # in a preview: steps that ended later have a higher one
    number = models.PositiveIntegerField()
    item = models.PositiveIntegerField(default=0)  # counted from 1; 0 for the step itself
    version = models.PositiveIntegerField(default=0)  # for an item: the version of the plan that gave its list
    status = models.CharField(max_length=16, default=StepStatus.PENDING.value, db_index=True)
    attempt = models.ForeignKey("Attempt", models.PROTECT, null=True, related_name="+", db_index=False)
    output = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    output_is_cut = models.BooleanField(default=False)
    error = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    retries = models.PositiveIntegerField(default=0)
    finished_at = models.DateTimeField(null=True)
    sleeps_until = models.DateTimeField(null=True)  # set while it runs with no worker
    is_held = models.BooleanField(default=False)  # its search has stopped for a person. It counts only while it runs

    objects = _StepManager()
    with_items = StepQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", *_PLACE], name="one_step_for_each_number"),
            models.UniqueConstraint(fields=["preview", *_PLACE], name="one_previewed_step_for_each_number"),
        ]

    @property
    def named(self) -> JsonObject:
        """How events name it."""
        return {"step": self.number} | ({"item": self.item} if self.item else {})

    @property
    def placed(self) -> JsonObject:
        """The fields that all the items of one loop share."""
        return {"run_id": self.run_id, "preview": self.preview, "number": self.number, "version": self.version}


class Attempt(models.Model):
    step = models.ForeignKey(Step, models.PROTECT, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    version = models.PositiveIntegerField()
    tool = models.TextField()
    side_effect = models.BooleanField()
    on_draft = models.BooleanField(default=False)  # its tool worked on a draft, and so changed nothing by itself
    # What it changed on that draft. Outside a preview, its output is held too until those changes are applied.
    changes = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    held_output = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    call = models.ForeignKey(Content, models.PROTECT, related_name="+", db_index=False)
    confirmed_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    awaited_groups = models.JSONField(default=list)  # those that have yet to confirm it. Until then it is unconfirmed
    is_withdrawn = models.BooleanField(default=False)
    started_at = models.DateTimeField(null=True)
    cut = models.CharField(max_length=16, blank=True, default="")  # a `Cut`, if it succeeded with only a part
    # The fingerprints of the files that it changed, or read without the plan naming them, when it ended.
    file_hashes = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["step", "number"], name="one_attempt_for_each_number")]

    @cached_property
    def resolved(self) -> ResolvedCall:
        return ResolvedCall.model_validate(self.call.value)


class CallStatus(models.TextChoices):
    STARTED = "started"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    LOST = "lost"


class Call(models.Model):
    """A model call. Until it ends, and for good if it is lost, its usage is the most that it could be."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="calls")
    step = models.PositiveIntegerField(null=True)  # none for the planner
    alternative = models.PositiveIntegerField(null=True)  # the number of the one that it writes or previews
    key = models.CharField(max_length=64)
    model = models.CharField(max_length=200)
    status = models.CharField(max_length=16, choices=CallStatus)
    started_at = models.DateTimeField()
    reply = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    input_tokens = models.PositiveBigIntegerField()
    cache_read_tokens = models.PositiveBigIntegerField()
    cache_write_tokens = models.PositiveBigIntegerField()
    output_tokens = models.PositiveBigIntegerField()
    cost = models.PositiveBigIntegerField(null=True)  # micro-dollars; none if the price is unknown
    reserved = models.PositiveBigIntegerField(default=0)  # micro-dollars set aside from the day's budget

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "key"], condition=models.Q(status="succeeded"), name="one_reply_for_each_key"
            )
        ]


class Progress(models.Model):
    """A piece of the text that a model is still writing. It is in no chain.

    A step's text is its pieces in the order of their ids. A piece is never changed, and an id is never used again.
    """

    PLANNER = -1

    run = models.ForeignKey(Run, models.CASCADE, related_name="progress")
    step = models.IntegerField()
    text = models.TextField()

    @staticmethod
    def of_alternative(number: int) -> int:
        """The `step` under which the planner writes this alternative. No real step has so high an id."""
        return 1_000_000_000 + number
