from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0013_project_members"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="awaited_groups",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="user",
            name="groups",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="version",
            name="groups",
            field=models.JSONField(default=list),
        ),
    ]
