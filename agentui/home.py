"""Prepare the data folder on first use: keys, policy, sample workspace and database."""

import fcntl
import os
import secrets
import shutil
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from agentui.config import Config, ConfigError, read_config
from runs.engine.policy.file import DEFAULT_TEXT


def prepare() -> None:
    config = read_config()
    try:
        config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (config.data / "lock").open("w") as lock:
            # Two commands may meet on a new folder, and switching SQLite to WAL races.
            fcntl.flock(lock, fcntl.LOCK_EX)
            _files(config)
            django.setup()
            _database()
    except OSError as error:
        raise ConfigError(f"{error.filename or config.data} cannot be prepared: {error.strerror}.") from None
    except DatabaseError as error:
        raise ConfigError(f"The database cannot be used: {str(error).strip()}") from None
    except ImproperlyConfigured as error:
        raise ConfigError(f"{error}. PostgreSQL needs the `scale` extra: pip install '.[scale]'.") from None


def _files(config: Config) -> None:
    config.keys.mkdir(mode=0o700, exist_ok=True)
    _create(config.keys / "secret", secrets.token_urlsafe(48).encode())
    _create(config.policy, DEFAULT_TEXT.encode())
    if config.workspace == config.sample_workspace and not config.workspace.exists():
        draft = config.data / "workspace.new"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).with_name("sample"), draft, ignore=ignore, dirs_exist_ok=True)
        draft.rename(config.workspace)


def _create(path: Path, data: bytes) -> None:
    if path.exists():
        return
    draft = path.with_name(path.name + ".new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.rename(path)


def _database() -> None:
    # These need the apps to be loaded.
    from runs.actions.users import open_record
    from runs.audit import keys, triggers
    from runs.models import Chain

    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, skip_checks=True)
    triggers.install()
    if not Chain.objects.exists():
        _create(keys.path(), keys.generate())
        open_record()
    elif not keys.path().exists():
        raise ConfigError(
            f"The database holds a signed record, but its key {keys.path()} is missing. "
            "Restore the key, or set AGENTUI_DATA to the folder that has it."
        )
