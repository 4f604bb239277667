"""What `migrate` does beside the migrations, so that an ordinary migration works on every model.

SQLite changes a table by building it anew. That drops the table's triggers, fails if another table's trigger names it,
and forgets the ids that were used by rows which are no longer there.
"""

from collections.abc import Sequence

from django.db import connection, transaction

from runs.audit import triggers
from runs.audit.search import inverted
from runs.models import Event

_last_ids: dict[str, int] = {}  # by table, as they were before the migrations


def before(plan: Sequence[object], **_: object) -> None:
    if not (plan and _has_tables()):
        return
    with transaction.atomic(), connection.cursor() as cursor:
        triggers.remove()
        inverted.remove()
        if connection.vendor == "sqlite":
            _last_ids.update(cursor.execute("SELECT name, seq FROM sqlite_sequence").fetchall())


def after(**_: object) -> None:
    """Add the triggers and search tables that are missing."""
    if not _has_tables():
        return
    with transaction.atomic(), connection.cursor() as cursor:
        triggers.install()
        inverted.install()
        while _last_ids:
            table, last = _last_ids.popitem()
            cursor.execute("UPDATE sqlite_sequence SET seq = max(seq, %s) WHERE name = %s", [last, table])


def _has_tables() -> bool:
    return Event._meta.db_table in connection.introspection.table_names()
