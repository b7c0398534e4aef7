from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0007_signed_votes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Difference",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("task", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("agent", models.TextField()),
                ("tool", models.TextField()),
                ("number", models.BigIntegerField()),
                ("kind", models.TextField()),
                ("why", models.TextField()),
                ("fingerprint", models.TextField()),
                ("at", models.DateTimeField()),
                ("calls", models.JSONField()),
                ("entry", models.TextField(null=True)),
                ("repeats", models.UUIDField(null=True)),
                ("created_at", models.DateTimeField()),
                ("open", models.BooleanField()),
                ("explanation", models.TextField(null=True)),
                ("explained_by", models.TextField(null=True)),
                ("explained_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["task", "seq", "number"], name="difference_of_task"),
                    models.Index(
                        condition=models.Q(("open", True)),
                        fields=["created_at", "id"],
                        name="difference_open",
                    ),
                    models.Index(
                        condition=models.Q(("open", True)),
                        fields=["at"],
                        name="difference_in_period",
                    ),
                    models.Index(
                        condition=models.Q(("repeats", None)),
                        fields=["fingerprint"],
                        name="difference_first",
                    ),
                ],
            },
        ),
    ]
