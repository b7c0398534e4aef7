from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_retries_and_followers")]
    operations = [
        migrations.CreateModel(
            name="RunningTotal",
            fields=[
                ("pk", models.CompositePrimaryKey("name", "start", serialize=False)),
                ("name", models.TextField()),
                ("start", models.BinaryField()),
                ("sealed", models.TextField()),
                ("until", models.DateTimeField()),
            ],
            options={"indexes": [models.Index(fields=["until"], name="total_expiring")]},
        ),
        migrations.CreateModel(
            name="TotalEntry",
            fields=[
                ("pk", models.CompositePrimaryKey("series", "at", serialize=False)),
                ("series", models.UUIDField()),
                ("at", models.DateTimeField()),
                ("sealed", models.TextField()),
                ("until", models.DateTimeField()),
            ],
            options={"indexes": [models.Index(fields=["until"], name="entry_expiring")]},
        ),
        # Each running total is its own guard.
        migrations.RunSQL("DELETE FROM ledger_guard WHERE name = 'tally'"),
    ]
