"""The calls that an outside agent asks about, and the approvals that people give them."""

from django.db import models

from runs.engine.values import JsonObject
from runs.models.grants import Grant
from runs.models.record import Content
from runs.models.runs import Run
from runs.models.steps import Attempt
from runs.models.users import User


class CallState(models.TextChoices):
    HELD = "held", "Waits for the run"  # which is paused, or under review
    TO_CONFIRM = "to_confirm", "Needs confirmation"  # it is a step of the plan, and that step waits
    DEPARTED = "departed", "Needs a decision"
    DENIED = "denied", "Refused"
    ALLOWED = "allowed", "Running"
    SUCCEEDED = "succeeded", "Done"
    FAILED = "failed", "Failed"
    UNKNOWN = "unknown", "No result reported"


PENDING = (CallState.HELD, CallState.TO_CONFIRM, CallState.DEPARTED)
LET_THROUGH = (CallState.ALLOWED, CallState.SUCCEEDED, CallState.FAILED, CallState.UNKNOWN)


class Basis(models.TextChoices):
    """What allowed or denied a call."""

    PLAN = "plan"
    POLICY = "policy"
    GRANT = "grant"
    PERSON = "person"
    AGENT = "agent"  # it withdrew the call


class OutsideCall(models.Model):
    """One call of an external run. A call that is a step of the plan also moves that step's own row along."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="outside_calls", db_index=False)
    number = models.PositiveIntegerField()  # counted from 1 in each run. Events and pages name the call by it
    key = models.CharField(max_length=200)  # the agent's own name for it
    tool = models.TextField()
    side_effect = models.BooleanField()
    plan_argument = models.TextField(blank=True, default="")  # for a plan document: the argument that holds its text
    asked = models.ForeignKey(Content, models.PROTECT, related_name="+", db_index=False)  # {tool, args, old_text?}
    first_hash = models.CharField(max_length=64)  # of the tool and the arguments as the agent sent them
    hash = models.CharField(max_length=64)  # and as they are now
    effect_hash = models.CharField(max_length=64, default="")  # without its incidental arguments, to find a repeat
    revision = models.PositiveIntegerField(default=1)  # each edit adds one

    state = models.CharField(max_length=16, choices=CallState)
    awaited_groups = models.JSONField(default=list)  # for a departure: those that it waited for when last judged
    basis = models.CharField(max_length=16, choices=Basis, blank=True, default="")
    grant = models.ForeignKey(Grant, models.PROTECT, null=True, related_name="calls")  # if that is its basis
    decided_by = models.JSONField(default=list)  # the names of the people who allowed or refused it
    step = models.PositiveIntegerField(null=True)
    attempt = models.ForeignKey(Attempt, models.PROTECT, null=True, related_name="+", db_index=False)
    # Set once it has departed from the plan: a `Cause` and a `PlanDiff`, as they were at that moment.
    cause = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    diff = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    message = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)  # for the model
    output = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    error = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)

    asked_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    # When the reaper looks at it: a pending call whose run has changed, or an allowed one whose result is overdue.
    due_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "key"], name="one_outside_call_for_each_key"),
            models.UniqueConstraint(fields=["run", "number"], name="one_outside_call_for_each_number"),
        ]
        indexes = [
            models.Index(fields=["run", "state"], name="outside_calls_by_state"),
            models.Index(fields=["run", "effect_hash"], name="outside_calls_by_effect"),
            models.Index(fields=["tool", "id"], name="outside_calls_by_tool"),
        ]

    @property
    def args(self) -> JsonObject:
        args: JsonObject = self.asked.value["args"]
        return args

    @property
    def old_text(self) -> str | None:
        """What the file that it would replace held when the agent asked, if the agent has sent that."""
        text: str | None = self.asked.value.get("old_text")
        return text

    @property
    def is_pending(self) -> bool:
        return self.state in PENDING

    @property
    def is_departed(self) -> bool:
        return self.state == CallState.DEPARTED

    @property
    def named(self) -> JsonObject:
        """How events name it."""
        return {"call": self.number, "tool": self.tool} | ({} if self.step is None else {"step": self.step})


class CallApproval(models.Model):
    """One person's consent to a departure with its present arguments. An edit deletes them all."""

    call = models.ForeignKey(OutsideCall, models.PROTECT, related_name="approvals", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    overridden = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    comment = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "user"], name="one_call_approval_for_each_person")]
