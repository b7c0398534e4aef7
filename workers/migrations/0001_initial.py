from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("agents", models.JSONField(default=list)),
                ("tools", models.JSONField(default=dict)),
                ("capacity", models.IntegerField(default=0)),
                ("versions", models.JSONField(default=dict)),
                ("release", models.TextField(default="")),
                ("started_at", models.DateTimeField(null=True)),
                ("seen_at", models.DateTimeField(null=True)),
                ("alive_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("leaves", models.BigIntegerField()),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("start", models.DateTimeField()),
                ("agent", models.TextField()),
                ("measure", models.TextField()),
                ("times", models.BigIntegerField()),
                ("amount", models.DecimalField(decimal_places=0, max_digits=60)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "seconds",
                        "start",
                        "agent",
                        "measure",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("seconds", models.IntegerField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="TaskMemo",
            fields=[
                ("task", models.UUIDField(primary_key=True, serialize=False)),
                ("memo", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("agent", models.TextField()),
                ("name", models.TextField()),
                ("cron", models.TextField()),
                ("zone", models.TextField()),
                ("missed", models.TextField(default="latest")),
                ("overlap", models.TextField(default="skip")),
                ("sealed_input", models.TextField()),
                ("secret", models.JSONField(default=list)),
                ("authors", models.JSONField(default=list)),
                ("tag", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("next_at", models.DateTimeField(db_index=True, null=True)),
                ("last_task", models.UUIDField(null=True)),
                ("recent", models.JSONField(default=list)),
                ("started", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("skipped_at", models.DateTimeField(null=True)),
                ("skipped_for", models.TextField(null=True)),
                ("skipping", models.BigIntegerField(default=0)),
                ("skipping_since", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "name"), name="one_name_per_agent")
                ],
            },
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                ("start", models.DateTimeField()),
                ("agent", models.TextField()),
                ("measure", models.TextField()),
                ("times", models.BigIntegerField()),
                ("amount", models.DecimalField(decimal_places=0, max_digits=60)),
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "measure",
                        "start",
                        "task",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("task", models.UUIDField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["measure", "amount", "start"], name="share_largest")
                ],
            },
        ),
    ]
