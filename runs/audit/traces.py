"""Where removed text can linger: in other tables, in old copies, and in the unused parts of the database's files."""

from pathlib import Path

from axes.models import AccessAttempt
from django.apps import apps
from django.conf import settings
from django.db import OperationalError, connection, models

from runs.audit.leaks import Leak
from runs.models import Content

_TEXT = (models.CharField, models.TextField, models.JSONField)


def _rows_with(leak: Leak, model: type[models.Model]) -> list[int | str]:
    columns = [field.name for field in model._meta.concrete_fields if isinstance(field, _TEXT)]
    rows = model._default_manager.values_list("pk", *columns).iterator() if columns else ()
    return [key for key, *texts in rows if any(leak.is_in(str(text)) for text in texts)]


def drop_failed_sign_ins(leak: Leak) -> None:
    """Delete the failed sign-ins that hold the value, since people type passwords in the field for the name."""
    for key in _rows_with(leak, AccessAttempt):
        AccessAttempt.objects.filter(pk=key).delete()


def other_places(leak: Leak) -> dict[str, int]:
    """The tables that hold the value outside content, such as in a user's name, each with its number of rows."""
    others = (model for model in apps.get_models() if model not in (Content, AccessAttempt))
    return {model._meta.db_table: len(rows) for model in others if (rows := _rows_with(leak, model))}


def old_copies() -> list[Path]:
    """The databases that a restore or a move has left in the data folder."""
    config = settings.AGENTUI
    found = [config.sqlite_file, *sorted(config.data.glob(f"{config.REPLACED}*"))]
    in_use = Path(connection.settings_dict["NAME"]).resolve()
    return [path for path in found if path.exists() and path.resolve() != in_use]


def scrub() -> list[str]:
    """Write the database's files anew. If that fails, returns what to tell the person."""
    try:
        cause = "" if _rewrite_files() else "something was reading it, such as a backup"
    except OperationalError as error:
        cause = str(error).strip()
    left = f"The database's files may still hold the old bytes ({cause}). Any `forget --value` cleans them again."
    return [left] if cause else []


def _rewrite_files() -> bool:
    """False if a reader kept SQLite's log from being emptied."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # ANALYZE, because the planner's statistics hold sample values.
            for model in apps.get_models():
                cursor.execute(f"VACUUM (FULL, ANALYZE) {connection.ops.quote_name(model._meta.db_table)}")
            return True
        # A full-text index only marks what is deleted, until its parts are merged.
        cursor.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'")
        for (index,) in cursor.fetchall():
            cursor.execute(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        is_busy, *_ = cursor.fetchone()
        return not is_busy
