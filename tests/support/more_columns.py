"""Settings under which every model of `runs` has two more columns, as if a developer had just added them.

Migrations are read from the package `added_migrations`, a copy of the product's that the test puts on the path.
"""

from django.apps import apps
from django.db import models
from django.db.models.signals import class_prepared

from tests.support.settings import *  # noqa: F403

MIGRATION_MODULES = {"runs": "added_migrations"}


def _add_columns(sender, **_):
    meta = sender._meta
    if meta.app_label == "runs" and meta.apps is apps and not (meta.auto_created or meta.proxy):
        sender.add_to_class("added_json", models.JSONField(default=dict))
        sender.add_to_class("added_time", models.DateTimeField(auto_now=True))


class_prepared.connect(_add_columns)
