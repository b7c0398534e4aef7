from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("notifications", "0002_follow_events"),
    ]

    operations = [
        migrations.AddField(
            model_name="webhook",
            name="summaries",
            field=models.BooleanField(default=False),
        ),
    ]
