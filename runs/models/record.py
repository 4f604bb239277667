import hashlib
import json
from enum import StrEnum
from functools import cached_property

from django.db import models

from runs.engine.values import Json, JsonObject


class Kind(StrEnum):
    RECORD_OPENED = "record.opened"
    USER_CREATED = "user.created"
    ROLE_CHANGED = "user.role_changed"
    PASSWORD_SET = "user.password_set"
    TOKEN_CREATED = "token.created"

    RUN_SUBMITTED = "run.submitted"
    RUN_STARTED = "run.started"
    RUN_WAITING = "run.waiting"
    RUN_PAUSED = "run.paused"
    RUN_RESUMED = "run.resumed"
    RUN_REPLANNING = "run.replanning"
    RUN_OVER_BUDGET = "run.over_budget"
    DRIFT_NOTICED = "run.drift_noticed"
    RUN_RECOVERED = "run.recovered"
    RUN_SUCCEEDED = "run.succeeded"
    RUN_FAILED = "run.failed"
    RUN_CANCELLED = "run.cancelled"
    RUN_EXPIRED = "run.expired"
    RUN_APPROVED = "run.approved"

    PLAN_PROPOSED = "plan.proposed"
    PLAN_EDITED = "plan.edited"
    PLAN_REPLANNED = "plan.replanned"
    PLAN_DRIFTED = "plan.drifted"
    PLAN_APPROVED = "plan.approved"
    PLAN_REJECTED = "plan.rejected"
    REVISION_REQUESTED = "plan.revision_requested"
    REVISION_FAILED = "plan.revision_failed"
    PLAN_UNCHANGED = "plan.unchanged"

    STEP_WAITING = "step.waiting"
    STEP_CONFIRMED = "step.confirmed"
    STEP_REJECTED = "step.rejected"
    STEP_STARTED = "step.started"
    STEP_SUCCEEDED = "step.succeeded"
    STEP_FAILED = "step.failed"
    STEP_INTERRUPTED = "step.interrupted"
    STEP_RETRYING = "step.retrying"
    STEP_WITHDRAWN = "step.withdrawn"
    STEP_UNKNOWN = "step.unknown"
    STEP_SETTLED = "step.settled"
    STEP_SKIPPED = "step.skipped"
    STEP_CANCELLED = "step.cancelled"
    STEP_LATE = "step.late"

    TOOL_STARTED = "tool.started"
    TOOL_SUCCEEDED = "tool.succeeded"
    TOOL_FAILED = "tool.failed"
    TOOL_REFUSED = "tool.refused"

    THOUGHTS_RECORDED = "thought.recorded"
    THOUGHT_STEERED = "thought.steered"
    SEARCH_HELD = "search.held"
    SEARCH_RELEASED = "search.released"
    SEARCH_STEPPING = "search.stepping"
    SEARCH_STEERED = "search.steered"
    JUDGE_REQUESTED = "judge.requested"
    JUDGE_TESTED = "judge.tested"

    CALL_STARTED = "call.started"
    CALL_SUCCEEDED = "call.succeeded"
    CALL_FAILED = "call.failed"
    CALL_GIVEN_UP = "call.given_up"
    CALL_LOST = "call.lost"


class Chain(models.Model):
    """One for each run and one for the system. It holds the signed head."""

    SYSTEM = "system"

    name = models.CharField(max_length=32, primary_key=True)
    run = models.OneToOneField("Run", models.PROTECT, null=True, related_name="chain")
    seq = models.PositiveIntegerField(default=0)
    hash = models.CharField(max_length=64)
    signature = models.CharField(max_length=128)


class Event(models.Model):
    chain = models.ForeignKey(Chain, models.PROTECT, related_name="events", db_index=False)
    seq = models.PositiveIntegerField()
    # The exact text that was hashed. The three columns after it repeat parts of it, for queries.
    body = models.TextField()
    at = models.DateTimeField()
    actor = models.CharField(max_length=150)
    kind = models.CharField(max_length=32)
    hash = models.CharField(max_length=64)
    signature = models.CharField(max_length=128)  # on the last event of each transaction

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="one_event_for_each_number")]

    @cached_property
    def fields(self) -> JsonObject:
        fields: JsonObject = json.loads(self.body)
        return fields


class Content(models.Model):
    """Free text, which enters a chain by its salted hash, so that it can be removed and leave the chain whole."""

    digest = models.CharField(max_length=64, primary_key=True)
    chain = models.ForeignKey(Chain, models.PROTECT, related_name="contents")
    salt = models.CharField(max_length=32)
    # JSON as text: PostgreSQL refuses a raw NUL, and jsonb rewrites numbers.
    body = models.TextField()

    @staticmethod
    def digest_of(salt: str, body: str) -> str:
        return hashlib.sha256((salt + body).encode()).hexdigest()

    @cached_property
    def value(self) -> Json:
        return json.loads(self.body)
