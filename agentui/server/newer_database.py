"""A process must not work on a database that a newer agentui has migrated.

It would not know what the new columns and events mean, and so could run what the newer version's rules forbid.
"""

from functools import cache

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from agentui import __version__
from agentui.config import ConfigError


class NewerDatabase(ConfigError):
    pass


@cache
def _known_migrations() -> frozenset[tuple[str, str]]:
    on_disk = MigrationLoader(None).disk_migrations
    return frozenset({*on_disk, *(replaced for migration in on_disk.values() for replaced in migration.replaces)})


def refuse_newer_database() -> None:
    """Only agentui's own apps count, since another program may keep its tables in the same database."""
    known = _known_migrations()
    ours, applied = {app for app, _ in known}, MigrationRecorder(connection).applied_migrations()
    if unknown := sorted(key for key in applied.keys() - known if key[0] in ours):
        raise NewerDatabase(
            f"The database has been upgraded by a newer agentui than this one ({__version__}), which does not know "
            f"its migration {'.'.join(unknown[-1])}. Install that version, or restore a backup from before the upgrade."
        )
