from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_events_by_key")]

    operations = [
        migrations.CreateModel(
            name="FollowerCursor",
            fields=[
                ("follower", models.TextField(primary_key=True, serialize=False)),
                ("leaves", models.BigIntegerField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="TakenEarly",
            fields=[
                ("pk", models.CompositePrimaryKey("follower", "chain", "seq", serialize=False)),
                ("follower", models.TextField()),
                ("chain", models.UUIDField()),
                ("seq", models.BigIntegerField()),
            ],
        ),
    ]
