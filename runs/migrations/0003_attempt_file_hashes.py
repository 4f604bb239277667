from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_job")]

    operations = [migrations.RenameField("attempt", "left", "file_hashes")]
