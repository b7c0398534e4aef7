from django.db import migrations, models

# The query tables must say what folding the events now gives.
UNSEEN_SINCE = """
UPDATE ledger_task SET unseen_since = status_at WHERE ended <> 'completed' AND lineage <> '[]'"""
HAS_UNSEEN = """
UPDATE ledger_task SET has_unseen = true
 WHERE id IN (SELECT chain FROM ledger_event WHERE type = 'task.forked'
              UNION SELECT task FROM ledger_intent WHERE form = 'described')"""


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0002_clock_and_triggers"),
    ]

    operations = [
        migrations.AddField(
            model_name="intent",
            name="sight",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="intent",
            name="undoer",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="format",
            field=models.IntegerField(default=1),
        ),
        migrations.AddField(
            model_name="task",
            name="has_unseen",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="task",
            name="retries",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="task",
            name="unseen_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddIndex(
            model_name="intent",
            index=models.Index(
                condition=models.Q(
                    ("sight__isnull", False), ("form", "described"), _connector="OR"
                ),
                fields=["task"],
                name="intent_unseen",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(
                    ("children__gt", 0),
                    ("ended__isnull", False),
                    models.Q(("lineage", []), _negated=True),
                ),
                fields=["id"],
                name="task_left_children",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(
                    models.Q(("root", None), _negated=True),
                    models.Q(
                        ("has_unseen", True),
                        models.Q(("unseen_since", None), _negated=True),
                        _connector="OR",
                    ),
                ),
                fields=["root"],
                name="task_unseen",
            ),
        ),
        migrations.RunSQL([UNSEEN_SINCE, HAS_UNSEEN]),
    ]
