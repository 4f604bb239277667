from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from runs.audit.backups import is_backup, write_backup
from runs.management.base import ProductCommand


class Command(ProductCommand):
    help = (
        "Copy the database, the keys and the policy to one file, as they are at one moment. The server may be running."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a ZIP file; an earlier backup there is replaced")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            target = file.resolve()
            _check(target)
            write_backup(target)
        except OSError as error:
            raise CommandError(f"No backup was written to {file}: {error.strerror}.") from None
        self.stdout.write(f"Backed up to {file}. It holds the signing key and all content, so keep it private.")


def _check(file: Path) -> None:
    if file.is_relative_to(settings.AGENTUI.workspace.resolve()):
        raise CommandError(f"{file} is in the workspace, where a plan could read the keys. Choose another folder.")
    if file.is_dir():
        raise CommandError(f"{file} is a folder. Name a file, such as {file / 'agentui.zip'}.")
    # An empty file is what `mktemp` makes.
    if file.exists() and not (file.is_file() and (not file.stat().st_size or is_backup(file))):
        raise CommandError(f"{file} exists and is not a backup, so it is left alone. Choose another name.")
