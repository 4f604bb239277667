"""Prepare the data folder on first use: keys, policy, sample workspace and database."""

import fcntl
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import django
from cryptography.exceptions import UnsupportedAlgorithm
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from agentui.config import Config, ConfigError, read_config
from agentui.server.data_lock import share
from agentui.server.newer_database import refuse_newer_database
from runs.engine.policy.file import DEFAULT_TEXT
from runs.engine.toolkit.disk import write_private

PREPARING = 0x6167656E747569  # the number of our advisory lock on PostgreSQL: "agentui"


def prepare() -> None:
    with preparing():
        _database()


@contextmanager
def preparing() -> Iterator[None]:
    """Create the data folder's files, load Django, and keep every other command from migrating meanwhile."""
    config = read_config()
    try:
        if not config.data.is_dir():
            config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            share(config.data)  # the folder did not exist when the command began
        with (config.data / "lock").open("w") as lock:
            # Two commands may start on a new folder at once, and only one at a time can switch SQLite to WAL.
            fcntl.flock(lock, fcntl.LOCK_EX)
            _files(config)
            with database_faults():
                set_up_django()
                with _database_lock():
                    refuse_newer_database()
                    yield
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else str(error)
        raise ConfigError(f"The data folder {config.data} cannot be used ({cause}). Check AGENTUI_DATA.") from None


@contextmanager
def database_faults() -> Iterator[None]:
    try:
        yield
    except (Error, ImproperlyConfigured) as error:
        if "psycopg" in str(error):
            raise ConfigError("PostgreSQL needs the `scale` extra. Install it with: pip install '.[scale]'") from None
        setting = "DATABASE_URL" if read_config().database_url else "AGENTUI_DATA"
        raise ConfigError(f"The database cannot be used. Check {setting}.\n{str(error).strip()}") from None


@contextmanager
def _database_lock() -> Iterator[None]:
    """Hold a lock in PostgreSQL, since a file lock may not reach other machines. It ends with its connection."""
    if connection.vendor != "postgresql":
        yield
        return
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        # Waiting inside the database would meet `lock_timeout`, and a migration may take longer.
        while not cursor.execute("SELECT pg_try_advisory_lock(%s)", [PREPARING]).fetchone()[0]:
            time.sleep(0.1)
        yield


def set_up_django() -> None:
    try:
        django.setup()
    except ValueError:
        if not read_config().database_url:
            raise
        # The parser's own message can quote a part of the password.
        raise ConfigError("DATABASE_URL cannot be read. Its form is postgres://USER:PASSWORD@HOST:PORT/NAME.") from None


def _files(config: Config) -> None:
    config.keys.mkdir(mode=0o700, exist_ok=True)
    secret = config.keys / "secret"
    _create(secret, secrets.token_urlsafe(48).encode())
    if not (text := secret.read_bytes().strip()) or not text.isascii():
        raise ConfigError(f"{secret} is damaged. Restore it, or delete it, which signs everyone out.")
    # A mistyped AGENTUI_POLICY must block plans, not bring in the default policy.
    if config.policy == config.data / "policy.toml":
        _create(config.policy, DEFAULT_TEXT.encode())
    if not config.database_url:
        _create(config.sqlite_file, b"")  # SQLite would let every user read it
    if config.workspace == config.sample_workspace and not config.workspace.exists():
        temporary = config.data / "workspace.new"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).parents[1] / "sample", temporary, ignore=ignore, dirs_exist_ok=True)
        temporary.rename(config.workspace)


def _create(path: Path, data: bytes) -> None:
    if not path.exists():
        write_private(path, data)


def _database() -> None:
    # These need the apps to be loaded.
    from runs.actions.users import open_record
    from runs.audit import keys, migrating
    from runs.models import Chain
    from runs.projects import every_project

    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, skip_checks=True)
    else:
        migrating.after()  # The last `migrate` may have been killed just before its end.
    is_new = not Chain.objects.exists()
    if is_new:
        _create(keys.path(), keys.generate())
    try:
        keys.public_key()
    except FileNotFoundError:
        raise _bad_key(keys.path(), "is missing") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _bad_key(keys.path(), "is damaged") from None
    if is_new:
        open_record()
    every_project()  # so that their secrets are masked


def require_own_key() -> None:
    """Refuse a signing key that this database did not begin with, because what it signed would never verify."""
    from runs.audit import keys
    from runs.models import Chain, Event, EventKind

    opening = Event.objects.filter(chain=Chain.SYSTEM, kind=EventKind.RECORD_OPENED).first()
    if opening and keys.public_key().public_bytes_raw().hex() not in opening.body:
        raise _bad_key(keys.path(), "is not the one that this database began with")


def _bad_key(path: Path, fault: str) -> ConfigError:
    advice = "Restore the keys folder, or set AGENTUI_DATA to the folder that has it."
    return ConfigError(f"The signing key {path} {fault}. {advice}")
