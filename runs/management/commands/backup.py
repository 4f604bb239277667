from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from runs import projects
from runs.audit.backup.archive import is_backup, is_of_this_record, write_backup
from runs.management.base import ProductCommand


class Command(ProductCommand):
    help = "Copy the database, keys and policies to one file, as they are at one moment. The server may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="a ZIP file; an earlier backup there is replaced")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            target = file.resolve()
            _check(target)
            runs = write_backup(target, {each.policy_in_backup: each.policy for each in projects.every_project()})
        except OSError as error:
            raise CommandError(f"No backup was written to {file}: {error.strerror}.") from None
        self.stdout.write(f"Backed up to {file}. Runs: {runs:,}.")
        self.stdout.write("It holds the signing key and all content, so keep it private.")


def _check(file: Path) -> None:
    if any(project.has_workspace(folder) for project in projects.every_project() for folder in file.parents):
        raise CommandError(f"{file} is in the workspace, where a plan could read the keys. Choose another folder.")
    if file.is_dir():
        raise CommandError(f"{file} is a folder. Name a file, such as {file / 'agentui.zip'}.")
    if not file.exists() or (file.is_file() and not file.stat().st_size):  # as `mktemp` makes it
        return
    if not (file.is_file() and is_backup(file)):
        raise CommandError(f"{file} exists and is not a backup, so it is left alone. Choose another name.")
    # With a setting missing, as under cron, a new and empty database would take the place of the only good copy.
    if not is_of_this_record(file):
        raise CommandError(
            f"{file} is a backup of another database, so it is left alone. "
            "Check AGENTUI_DATA and DATABASE_URL, or choose another name."
        )
