import os
from pathlib import Path
from urllib.parse import quote

import django.db.models.deletion
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def stored_path(path: Path) -> str:
    """A copy of the model's function as it is today, since a migration must never change."""
    data = settings.AGENTUI.data
    inside = (path.relative_to(each) for each in (data, Path(os.path.realpath(data))) if path.is_relative_to(each))
    return quote(bytes(next(inside, path)))


def last_served() -> Path | None:
    """The workspace that version 0.1.0 last served from this data folder, if it left a note of that."""
    config = settings.AGENTUI
    note = config.data / "served-workspace"
    if not (note.is_file() and (named := note.read_bytes())):
        return None
    served = Path(os.fsdecode(named))
    # The note names the sample workspace by the place that the data folder had then, before it was moved or copied.
    key_there = served.parent / "keys/signing.pem"
    was_copied = os.access(key_there, os.R_OK) and key_there.read_bytes() == config.signing_key.read_bytes()
    is_sample = served.name == "workspace" and (was_copied or not os.access(served.parent, os.F_OK))
    return config.data / "workspace" if is_sample else served


def add_default_project(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A new database gets its project when its record is opened, or from the backup that is restored into it."""
    if not apps.get_model("runs", "Chain").objects.exists():
        return
    config, served = settings.AGENTUI, last_served()
    project = apps.get_model("runs", "Project").objects.create(
        name="default",
        stored_workspace=stored_path(served or config.workspace),
        stored_policy=stored_path(config.policy),
        stored_mcp=stored_path(config.mcp) if config.mcp else "",
    )
    # With no note, the workspace is left empty for the next `serve` to fill in: this command may not know its flags.
    workspace = stored_path(Path(os.path.realpath(served))) if served else ""
    apps.get_model("runs", "Run").objects.update(project=project, stored_workspace=workspace)
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.connection.check_constraints()  # a table cannot be altered while checks of its rows are pending


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_attempt_file_hashes")]

    operations = [
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True)),
                ("stored_workspace", models.TextField()),
                ("stored_policy", models.TextField()),
                ("stored_mcp", models.TextField(blank=True)),
            ],
        ),
        migrations.AddField("run", "stored_workspace", models.TextField(default=""), preserve_default=False),
        migrations.AddField(
            "run",
            "project",
            models.ForeignKey("runs.project", django.db.models.deletion.PROTECT, related_name="runs", null=True),
        ),
        migrations.RunPython(add_default_project, migrations.RunPython.noop),
        migrations.AlterField(
            "run", "project", models.ForeignKey("runs.project", django.db.models.deletion.PROTECT, related_name="runs")
        ),
    ]
