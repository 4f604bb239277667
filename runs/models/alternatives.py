from typing import Self

from django.db import models

from runs.engine.planners.ranking import Measure
from runs.models.previews import Preview
from runs.models.record import Content
from runs.models.runs import Run, Version
from runs.models.users import User


class AlternativeQuerySet(models.QuerySet["Alternative"]):
    def with_details(self) -> Self:
        previews = ("preview__changes", "check_preview")
        related = ("version__source", *previews, "error", "measured", "pruned_by", "chosen_as__author")
        return self.select_related(*related).order_by("number")


class Alternative(models.Model):
    """One of several plans for a run's task. Its plan is a `Version` row that belongs to no run."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="alternatives", db_index=False)
    number = models.PositiveIntegerField()
    parent = models.PositiveIntegerField()  # the number of the one that it mends, or 0
    version = models.ForeignKey(Version, models.PROTECT, null=True, related_name="+", db_index=False)
    preview = models.ForeignKey(Preview, models.PROTECT, null=True, related_name="+", db_index=False)
    # The asker's check, as a preview that starts from the other's draft. Its own changes are never applied.
    check_preview = models.ForeignKey(Preview, models.PROTECT, null=True, related_name="+", db_index=False)

    # It ends with one of these. One that has been measured can still be pruned.
    measured = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    same_as = models.PositiveIntegerField(null=True)
    error = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    pruned_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)

    # The run's version that it last became.
    chosen_as = models.ForeignKey(Version, models.PROTECT, null=True, related_name="+", db_index=False)

    objects = AlternativeQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_alternative_for_each_number")]

    @property
    def is_dropped(self) -> bool:
        return any((self.same_as, self.error_id, self.pruned_by_id))

    @property
    def has_ended(self) -> bool:
        return self.is_dropped or self.measured_id is not None

    @property
    def measure(self) -> Measure | None:
        """None unless it can be ranked."""
        return Measure.model_validate(self.measured.value) if self.measured and not self.is_dropped else None
