from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0022_withdrawn_calls"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="issuer",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="user",
            name="subject",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("subject", ""), _negated=True),
                fields=("issuer", "subject"),
                name="one_user_for_each_identity",
            ),
        ),
    ]
