import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import console.notifications.trigger


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.TextField(unique=True)),
                ("format", models.TextField()),
                ("agents", models.JSONField(null=True)),
                ("kinds", models.JSONField(null=True)),
                ("enabled", models.BooleanField()),
                ("created_at", models.DateTimeField()),
                ("key", models.TextField()),
                ("commitment", models.TextField()),
                ("ciphertext", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Outbox",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("chain", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("set_aside_until", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [
                    console.notifications.trigger.FilledByEvents(
                        name="notifications_enqueue",
                        types=[
                            "alarm.raised",
                            "approval.advanced",
                            "approval.escalated",
                            "approval.requested",
                            "compensation.ended",
                            "intent.conflicted",
                            "intent.scheduled",
                            "intent.verified",
                            "question.asked",
                            "question.escalated",
                            "stop.engaged",
                            "task.blocked",
                            "task.failed",
                            "task.summoned",
                        ],
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("receiver", models.UUIDField()),
                ("kind", models.TextField()),
                ("chain", models.UUIDField(null=True)),
                ("seq", models.BigIntegerField(null=True)),
                ("title", models.TextField()),
                ("path", models.TextField()),
                ("status", models.TextField(default="pending")),
                ("attempts", models.IntegerField(default=0)),
                ("sending", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(null=True)),
                ("tried_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                ("created_at", models.DateTimeField()),
                (
                    "account",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "webhook",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="notifications.webhook",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["created_at", "id"], name="delivery_newest"),
                    models.Index(fields=["status", "created_at"], name="delivery_by_status"),
                    models.Index(fields=["receiver", "tried_at"], name="delivery_latest_try"),
                    models.Index(
                        condition=models.Q(("error", ""), _negated=True),
                        fields=["tried_at"],
                        name="delivery_in_trouble",
                    ),
                    models.Index(
                        condition=models.Q(("status", "pending")),
                        fields=["webhook", "due_at"],
                        name="delivery_due",
                    ),
                ],
            },
        ),
    ]
