"""A backup is one ZIP file: a manifest, the keys, the projects' policies and targets, and each table as JSON Lines."""

import io
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from django.utils import timezone
from pydantic import AwareDatetime, BaseModel, ValidationError

from runs.audit import keys
from runs.audit.backup import tables
from runs.errors import Refusal

_MANIFEST = "backup.json"
# Nothing else is ever written to the data folder, whatever an archive holds.
_FILE_NAME = re.compile(r"keys/\w[\w.-]*|policy\.toml|prices\.toml|projects/[\w-]+\.(policy\.toml|targets)")


class Manifest(BaseModel):
    type: Literal["backup"] = "backup"
    format: Literal[1] = 1
    at: AwareDatetime
    migrations: list[tuple[str, str]]
    record: str = ""  # the hash of its first event, which tells one installation's backups from another's


def _record() -> str:
    events = apps.get_model("runs.Event").objects  # `restore` imports this module before the apps are loaded
    return events.filter(chain="system", seq=1).values_list("hash", flat=True).first() or ""


def _member(model: type[Model]) -> str:
    return f"tables/{model._meta.label_lower}.jsonl"


def write_backup(file: Path, policies: Mapping[str, Path]) -> int:
    """Write a backup, and return how many runs it holds. It appears whole or not at all, and is private.

    `policies` are the projects' files, by the name that each gets in the data folder when it is restored.
    """
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=".agentui-backup-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                runs = _fill(archive, policies)
            stream.flush()
            os.fsync(descriptor)
        Path(temporary).replace(file)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return runs


def _fill(archive: zipfile.ZipFile, policies: Mapping[str, Path]) -> int:
    config = settings.AGENTUI
    files = {f"keys/{path.name}": path for path in sorted(config.keys.iterdir())}
    files |= {f"projects/{path.name}": path for path in config.project_files.glob(config.targets_file("*").name)}
    for name, path in {**files, **policies, "prices.toml": config.data / "prices.toml"}.items():
        if _FILE_NAME.fullmatch(name) and path.is_file():
            archive.writestr(name, path.read_bytes())
    with tables.snapshot():
        migrations = list(MigrationRecorder(connection).applied_migrations())
        manifest = Manifest(at=timezone.now(), migrations=migrations, record=_record())
        archive.writestr(_MANIFEST, manifest.model_dump_json())
        for model in tables.tables(apps):
            with io.TextIOWrapper(archive.open(_member(model), "w", force_zip64=True), "utf-8") as member:
                member.writelines(tables.dump(model))
        runs: int = apps.get_model("runs.Run").objects.count()
    return runs


def is_backup(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return _MANIFEST in archive.namelist()
    except zipfile.BadZipFile:
        return False


def is_of_this_record(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return Manifest.model_validate_json(archive.read(_MANIFEST)).record == _record()
    except (zipfile.BadZipFile, zlib.error, ValidationError):
        return False


class Backup:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        try:
            self.manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
        except ValidationError:
            raise _too_new() from None
        names = {f"keys/{keys.path().name}", *filter(_FILE_NAME.fullmatch, archive.namelist())}
        self.files = {name: archive.read(name) for name in sorted(names)}

    def load(self) -> None:
        """Load the backup into an empty database. Its tables are made as they were then, filled, and migrated."""
        executor, made = MigrationExecutor(connection), set(self.manifest.migrations)
        graph = executor.loader.graph
        replaced = {old for migration in executor.loader.replacements.values() for old in migration.replaces}
        if made - graph.nodes.keys() - replaced:
            raise _too_new()
        then = [node for node in graph.nodes if node in made]
        last = [node for node in then if not any(child.key in made for child in graph.node_map[node].children)]
        for model in tables.tables(executor.migrate(last).apps):
            with self._archive.open(_member(model)) as lines:
                tables.load(model, io.BufferedReader(lines))  # type: ignore[type-var]
        connection.check_constraints()
        call_command("migrate", verbosity=0, skip_checks=True)


def _too_new() -> Refusal:
    return Refusal("unknown_format", "The backup is of a version of agentui that this one does not know. Use that one.")
