"""Dumps and loads every table's rows as JSON, which SQLite and PostgreSQL read alike.

Django's `dumpdata` is not used because it cuts times to milliseconds, after which no event would verify.
"""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.models import BinaryField, Model

from runs.engine.values import dumps

# These would be stale after a restore: jobs, notifications, half-written text, sessions and heartbeats.
# Failed sign-ins are left out as well, since one may hold a mistyped password that has since been removed.
# The models that single sign-on brings with it have no tables.
_LEFT_OUT = (
    "account.",
    "socialaccount.",
    "django_q.",
    "sessions.",
    "axes.AccessAttempt",
    "runs.Job",
    "runs.Notice",
    "runs.Progress",
    "runs.Heartbeat",
)
_ROWS_AT_ONCE = 100


def tables(apps: Apps) -> list[type[Model]]:
    every = apps.get_models(include_auto_created=True)
    return [m for m in every if m._meta.managed and not m._meta.proxy and not m._meta.label.startswith(_LEFT_OUT)]


@contextmanager
def snapshot() -> Iterator[None]:
    """Read the database as it was at one moment, without making any writer wait."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                yield
        else:
            # Not `atomic`, which takes the write lock.
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")


def _as_text(value: object) -> str:
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


def _rows_at_once(model: type[Model]) -> int:
    """A row with bytes holds a whole file."""
    return 1 if any(isinstance(field, BinaryField) for field in model._meta.concrete_fields) else _ROWS_AT_ONCE


def dump(model: type[Model]) -> Iterator[str]:
    """Yield a line with the names of the model's fields, and then a line for each row."""
    names = [field.attname for field in model._meta.concrete_fields]
    yield dumps(names) + "\n"
    for row in model._base_manager.order_by("pk").values_list(*names).iterator(chunk_size=_rows_at_once(model)):
        yield json.dumps(row, default=_as_text, separators=(",", ":")) + "\n"


def load(model: type[Model], lines: Iterable[bytes]) -> None:
    """Fill an empty table. This uses plain SQL, since saving a model would reset the times that it sets by itself."""
    rows, quoted = map(json.loads, lines), connection.ops.quote_name
    known = {field.attname: field for field in model._meta.concrete_fields}
    fields = [known[name] for name in next(rows)]
    columns, marks = ", ".join(quoted(str(field.column)) for field in fields), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")  # migrating has made some immediate
        while batch := list(islice(rows, _rows_at_once(model))):
            cursor.executemany(
                f"INSERT INTO {quoted(model._meta.db_table)} ({columns}) VALUES ({marks})",
                [
                    [f.get_db_prep_save(f.to_python(value), cursor.db) for f, value in zip(fields, row, strict=True)]
                    for row in batch
                ],
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), [model]):
            cursor.execute(statement)
