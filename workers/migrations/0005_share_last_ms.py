from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workers", "0004_upstream_status"),
    ]

    operations = [
        migrations.AddField(
            model_name="share",
            name="last_ms",
            field=models.IntegerField(default=-1),
        ),
    ]
