"""The search index. It is derived from the record, is in no chain, and is made again when its rows are deleted."""

from django.db import models

from runs.models.record import Chain, Event
from runs.models.runs import Run


class Mentions(models.Model):
    chain = models.ForeignKey(Chain, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    terms = models.TextField()  # hashes, with spaces between them: see runs.audit.search.terms

    class Meta:
        abstract = True


class EventMentions(Mentions):
    event = models.OneToOneField(Event, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False)
    seq = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="one_mentions_row_for_each_event")]


class RunMentions(Mentions):
    """The terms of all of a run's events together."""

    run = models.OneToOneField(Run, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain"], name="one_mentions_row_for_each_run")]
