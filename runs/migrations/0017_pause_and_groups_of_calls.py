import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0016_agents_own_folder"),
    ]

    operations = [
        migrations.AddField(
            model_name="outsidecall",
            name="awaited_groups",
            field=models.JSONField(default=list),
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                ("id", models.PositiveSmallIntegerField(default=1, primary_key=True, serialize=False)),
                ("by", models.CharField(max_length=150)),
                ("since", models.DateTimeField()),
                (
                    "reason",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.content"
                    ),
                ),
            ],
        ),
    ]
