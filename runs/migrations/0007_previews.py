import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_daily_spend"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hash", models.CharField(max_length=64)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="preview_hash",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddField(
            model_name="attempt",
            name="changes",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="runs.content",
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="held_output",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="runs.content",
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="on_draft",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="applying_to",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="may_look",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="mends",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="reverts",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="reverted_by", to="runs.run"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="wants_preview",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="step",
            name="place",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="step",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="steps",
                to="runs.run",
            ),
        ),
        migrations.CreateModel(
            name="Preview",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[("running", "Running"), ("ready", "Ready"), ("failed", "Failed"), ("stale", "Stale")],
                        max_length=16,
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("hash", models.CharField(blank=True, max_length=64)),
                (
                    "changes",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runs.content",
                    ),
                ),
                (
                    "files",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runs.content",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="previews",
                        to="runs.run",
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.version"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AppliedChanges",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("applied_at", models.DateTimeField(null=True)),
                (
                    "attempt",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.attempt"
                    ),
                ),
                (
                    "changes",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.content"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="applied", to="runs.run"
                    ),
                ),
                (
                    "preview",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.preview"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="preview",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="runs.preview",
            ),
        ),
        migrations.AddField(
            model_name="step",
            name="preview",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="steps",
                to="runs.preview",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("applying_to__isnull", False)),
                fields=("applying_to",),
                name="one_run_applies_at_a_time",
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("preview", "number"), name="one_previewed_step_for_each_number"),
        ),
        migrations.AddField(
            model_name="storedfile",
            name="run",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="stored_files", to="runs.run"
            ),
        ),
        migrations.AddConstraint(
            model_name="preview",
            constraint=models.UniqueConstraint(fields=("run", "number"), name="one_preview_for_each_number"),
        ),
        migrations.AddConstraint(
            model_name="storedfile",
            constraint=models.UniqueConstraint(fields=("run", "hash"), name="one_file_for_each_hash"),
        ),
    ]
