"""`agentui restore`. It either succeeds completely, or leaves everything as it was."""

import argparse
import shutil
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, connection, transaction

from agentui.config import Config, ConfigError, read_config
from agentui.server.bootstrap import database_faults, prepare, set_up_django
from agentui.server.data_lock import alone_in, require_idle_database
from runs.audit import keys
from runs.audit.backup.archive import Backup, is_backup
from runs.engine.toolkit.disk import write_private
from runs.errors import Refusal

if TYPE_CHECKING:
    from runs.actions.after_backup import Replaced

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, ValidationError, DataError, IntegrityError)
_RESTORED_AS = {
    "waiting": "Paused, with the side effects that had not ended as unknown",
    "review": "In review, and perhaps approved and carried out since the backup",
    "planning": "Being planned again",
}


def main(argv: list[str]) -> int:
    options, config = _options(argv), read_config()
    with database_faults():
        set_up_django()
        try:
            report = _restore(config, options.file, replace=options.replace, verify=options.verify)
        except (Refusal, ConfigError) as refusal:
            cause = str(refusal)
        except OSError as error:
            cause = f"{error.filename or config.data} cannot be used: {error.strerror}."
        except _DAMAGE as error:
            cause = f"{options.file} is damaged: {error}"
        else:
            prepare()
            print("\n".join(report))
            return 0
    print(f"Nothing was restored. {cause}", file=sys.stderr)
    return 1


def _options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="agentui restore",
        description="Bring back the database, keys and policies from a backup. Runs under way come back paused.",
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="what `agentui backup` wrote")
    parser.add_argument("--replace", action="store_true", help="even if there is data already")
    parser.add_argument("--no-verify", dest="verify", action="store_false", help="even if its record does not verify")
    return parser.parse_args(argv)


def _restore(config: Config, file: Path, *, replace: bool, verify: bool) -> list[str]:
    from runs.audit.traces import scrub  # This needs the apps to be loaded.

    if not is_backup(file):
        raise ConfigError(f"{file} is not what `agentui backup` writes, or it is cut short.")
    with zipfile.ZipFile(file) as archive:
        backup = Backup(archive)
        config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with alone_in(config.data):
            require_idle_database()
            files = {config.data / name: data for name, data in backup.files.items()}
            files = {path: data for path, data in files.items() if not path.exists() or path.read_bytes() != data}
            # A target that was removed since, perhaps because its URL had leaked, must not come back.
            files = {path: data for path, data in files.items() if not (path.suffix == ".targets" and path.exists())}
            files |= dict.fromkeys(_sqlite_files(), b"")
            if not replace and (found := _in_the_way(files)):
                raise ConfigError(f"It would replace {found}. Add --replace, or name a new folder in AGENTUI_DATA.")
            aside = config.data / f"{config.REPLACED}{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
            replaced = _read_replaced()
            with _replacing(files, aside):
                report = _load(backup, replaced, verify=verify)
            if replaced.removals.events:
                report += scrub()  # the restore has succeeded by now, even if this fails
    if aside.exists():
        report.append(f"The files that were replaced are in {aside}. Delete it once all is well.")
    if config.policy != config.data / "policy.toml" and "policy.toml" in backup.files:
        report.append(
            f"AGENTUI_POLICY names {config.policy}, which is unchanged. The backup's policy is in {config.data}."
        )
    return report


def _about_projects(backup: Backup) -> Iterator[str]:
    """What the person who restores must see to, for the projects that `serve` does not point at their folders."""
    from runs import projects  # This needs the apps to be loaded.

    for project in (each for each in projects.in_use() if each.key):
        change = f"agentui project set {project.name}"
        if not project.workspace.is_dir():
            yield f"The workspace of {project.name}, {project.workspace}, is missing. Run: {change} --workspace DIR"
        if not project.has_policy_in_data_folder and project.policy_in_backup in backup.files:
            copy = read_config().data / project.policy_in_backup
            state = "unchanged" if project.policy.exists() else "missing"
            advice = f"To use the backup's, run: {change} --policy {copy}"
            yield f"The policy of {project.name}, {project.policy}, is {state}. {advice}"


def _sqlite_files() -> list[Path]:
    name = connection.settings_dict["NAME"]
    return [Path(f"{name}{suffix}") for suffix in ("", "-wal", "-shm")] if connection.vendor == "sqlite" else []


def _postgresql_tables() -> list[str]:
    """The tables that belong to agentui. The database may hold others."""
    if connection.vendor != "postgresql":
        return []
    ours = {"django_migrations", *(model._meta.db_table for model in apps.get_models(include_auto_created=True))}
    return [name for name in connection.introspection.table_names() if name in ours or name.startswith("runs_")]


def _in_the_way(files: dict[Path, bytes]) -> str:
    found = [str(path) for path in files if path.exists() and path.stat().st_size]
    return ", ".join(found + ["the tables in the database"] * bool(_postgresql_tables()))


@contextmanager
def _replacing(files: dict[Path, bytes], aside: Path) -> Iterator[None]:
    """Write the files, and move the old ones aside. They are moved back if anything goes wrong."""
    moved, written = [], []
    try:
        for path in filter(Path.exists, files):
            aside.mkdir(mode=0o700, exist_ok=True)
            shutil.move(path, aside / path.name)
            moved.append(path)
        for path, data in files.items():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            written.append(path)
            write_private(path, data)
        yield
    except BaseException:
        connection.close()
        for path in written:
            path.unlink(missing_ok=True)
        for path in moved:
            shutil.move(aside / path.name, path)
        if aside.exists():
            aside.rmdir()
        raise


def _read_replaced() -> "Replaced":
    from runs.actions.after_backup import Replaced  # This needs the apps to be loaded.

    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return Replaced()  # Connecting would create the file.
    with closing(connection):
        return Replaced.read()


def _load(backup: Backup, replaced: "Replaced", *, verify: bool) -> list[str]:
    # These need the apps to be loaded.
    from runs.actions.after_backup import pause_again, skip_lost_run_numbers, stop_recurring_work, withdraw_access_again
    from runs.actions.outside.grant_records import revoke_restored_grants
    from runs.actions.restoring import take_back
    from runs.audit.verify import verify_all
    from runs.models import Run

    # SQLite can change its schema in a transaction only while foreign keys are off. `load` checks them.
    with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        for table in _postgresql_tables():
            cursor.execute(f"DROP TABLE {connection.ops.quote_name(table)} CASCADE")
        backup.load()
        key = keys.public_key()
        if verify and (breaks := verify_all(key, {})):
            raise ConfigError(f"The backup does not verify. {breaks[0]}. Use another, or add --no-verify.")
        next_run = skip_lost_run_numbers(backup.manifest.at, replaced)
        cancelled = replaced.removals.end_their_runs()
        live = Counter(run.status for run in take_back(backup.manifest.at, next_run))
        return [
            f"Restored the backup of {backup.manifest.at:%d %b %Y, %H:%M} UTC. Runs: {Run.objects.count():,}.",
            f"Its record {'verifies' if verify else 'was not verified'} with its own key, {keys.fingerprint(key)}.",
            *(f"{fate}: {live[status]:,}." for status, fate in _RESTORED_AS.items() if live[status]),
            f"The next run is number {next_run}, so that no lost run's number is used again.",
            *withdraw_access_again(replaced),
            *pause_again(replaced),
            *_about_projects(backup),
            *revoke_restored_grants(),
            *stop_recurring_work(),
            *cancelled,
            *replaced.removals.repeat(),
        ]
