from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0006_reversals"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="signed",
            field=models.BooleanField(default=False),
            preserve_default=False,
        ),
    ]
