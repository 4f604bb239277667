import json
from functools import cached_property
from typing import TYPE_CHECKING

from django.db import models

from runs.engine.values import Json, JsonObject
from runs.models.sight import EVERYTHING, Sight

if TYPE_CHECKING:
    from runs.models.payloads import Shape


class Chain(models.Model):
    """A hash chain of events, with its signed head. There is one for each run, and one for the system."""

    SYSTEM = "system"

    name = models.CharField(max_length=32, primary_key=True)
    run = models.OneToOneField("Run", models.PROTECT, null=True, related_name="chain")
    seq = models.PositiveIntegerField(default=0)
    hash = models.CharField(max_length=64)
    signature = models.CharField(max_length=128)

    @property
    def sight(self) -> Sight:
        """That of the run through which it was loaded."""
        return self.run.sight if Chain.run.is_cached(self) and self.run else EVERYTHING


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
        indexes = [
            models.Index(fields=["at"], name="events_by_time"),
            models.Index(fields=["kind", "at"], name="events_by_kind"),
            models.Index(fields=["actor", "at"], name="events_by_actor"),
        ]

    @cached_property
    def fields(self) -> JsonObject:
        fields: JsonObject = json.loads(self.body)
        return fields

    @property
    def sight(self) -> Sight:
        return self.chain.sight if Event.chain.is_cached(self) else EVERYTHING

    def payload(self, shape: "type[Shape]") -> "Shape":
        """Its data, as the shape of its kind or as any shape which that one extends."""
        return shape.model_validate(self.fields["data"])


class Content(models.Model):
    """An event's free text. The chain holds only its salted hash, so it can be removed without breaking the chain."""

    digest = models.CharField(max_length=64, primary_key=True)
    chain = models.ForeignKey(Chain, models.PROTECT, related_name="contents")
    salt = models.CharField(max_length=32)
    # JSON as text: PostgreSQL refuses a raw NUL, and jsonb rewrites numbers.
    body = models.TextField()

    @cached_property
    def value(self) -> Json:
        return json.loads(self.body)
