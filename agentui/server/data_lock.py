"""The lock on the data folder. Servers and commands share it, and `restore` holds it alone."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agentui.config import ConfigError

_ADVICE = "Stop every `agentui serve` that uses it, then restore."


def share(data: Path) -> None:
    """Hold a shared lock until this process ends. This waits for a restore that is under way."""
    with suppress(OSError):  # `prepare` makes a missing folder, and reports an unusable one
        fcntl.flock(os.open(data, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_SH)


@contextmanager
def alone_in(data: Path) -> Iterator[None]:
    folder = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"The data folder {data} is in use. {_ADVICE}") from None
        yield
    finally:
        os.close(folder)


def require_idle_database() -> None:
    """Refuse if anyone else is connected, such as a server on another host with its own data folder."""
    from django.db import connection

    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid() "
                "AND usename IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'"
            )
            is_busy = cursor.fetchone() is not None
    else:
        is_busy = _is_open(Path(connection.settings_dict["NAME"]))
    if is_busy:
        raise ConfigError(f"The database is in use. {_ADVICE}")


def _is_open(file: Path) -> bool:
    if not file.exists():
        return False
    try:
        with closing(sqlite3.connect(file, timeout=0)) as database:
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY  # a damaged one is a reason to restore
    return False
