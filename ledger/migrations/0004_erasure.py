from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_retries_and_sight")]

    operations = [
        migrations.CreateModel(
            name="ErasedCapAmount",
            fields=[
                ("intent", models.UUIDField(primary_key=True, serialize=False)),
                ("sealed", models.TextField()),
                ("until", models.DateTimeField()),
            ],
            options={"db_table": "ledger_capshare"},
        )
    ]
