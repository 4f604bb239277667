import json

from django.apps.registry import Apps
from django.db import migrations, models


def mark_held_searches(apps: Apps, schema_editor: object) -> None:
    events, steps = apps.get_model("runs", "Event").objects, apps.get_model("runs", "Step").objects
    holds = events.filter(kind__in=["search.held", "search.released"], chain__run__status="running")
    for run, kind, body in holds.order_by("seq").values_list("chain__run", "kind", "body"):
        steps.filter(run=run, number=json.loads(body)["data"]["step"]).update(is_held=kind == "search.held")


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0011_alternatives"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="is_held",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="notice",
            name="occasion",
            field=models.CharField(
                choices=[
                    ("run.review", "needs review"),
                    ("run.question", "has a question from the planner"),
                    ("step.waiting", "needs a confirmation"),
                    ("step.unknown", "has a step whose outcome is unknown"),
                    ("search.held", "has a search that is held"),
                    ("run.paused", "was paused, and needs a person"),
                    ("run.succeeded", "succeeded"),
                    ("run.failed", "failed"),
                    ("run.rejected", "was rejected"),
                    ("run.cancelled", "was cancelled"),
                    ("run.expired", "expired without a decision"),
                    ("run.approved", "was approved"),
                ],
                max_length=16,
            ),
        ),
        migrations.RunPython(mark_held_searches, migrations.RunPython.noop),
    ]
