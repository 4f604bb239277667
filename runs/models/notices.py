from django.db import models

from runs.models.runs import Run, RunStatus


class Occasion(models.TextChoices):
    """Why a notice is sent. The label follows "Run 7" in its title."""

    REVIEW = "run.review", "needs review"
    QUESTION = "run.question", "has a question from the planner"
    CONFIRMATION = "step.waiting", "needs a confirmation"
    UNKNOWN = "step.unknown", "has a step whose outcome is unknown"
    DEPARTURE = "plan.departed", "has a call that needs a decision"
    HELD = "search.held", "has a search that is held"
    PAUSED = "run.paused", "was paused, and needs a person"
    SUCCEEDED = "run.succeeded", "succeeded"
    FAILED = "run.failed", "failed"
    REJECTED = "run.rejected", "was rejected"
    CANCELLED = "run.cancelled", "was cancelled"
    EXPIRED = "run.expired", "expired without a decision"
    APPROVED = "run.approved", "was approved"


class Notice(models.Model):
    """A notification that one target has yet to be sent. It is in no chain, and holds no free text and no address."""

    WEBHOOK = "webhook"

    target = models.CharField(max_length=80)  # the name of an `Address`
    key = models.CharField(max_length=64)  # the same on every try, so that a receiver can tell a repeat
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    occasion = models.CharField(max_length=16, choices=Occasion)
    # The state of the run when the notice was queued.
    at = models.DateTimeField()
    status = models.CharField(max_length=16, choices=RunStatus)
    version = models.PositiveIntegerField(null=True)
    steps = models.JSONField()

    tries = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["target", "key"], name="one_notice_for_each_target")]
