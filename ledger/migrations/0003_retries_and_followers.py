from django.db import migrations, models
from django.db.models import Q

# The query tables must say what folding the events gives.
UNSEEN_SINCE = """
UPDATE ledger_task SET unseen_since = status_at WHERE ended <> 'completed' AND lineage <> '[]'"""
HAS_UNSEEN = """
UPDATE ledger_task SET has_unseen = true
 WHERE id IN (SELECT chain FROM ledger_event WHERE type = 'task.forked'
              UNION SELECT task FROM ledger_intent WHERE form = 'described')"""

# For `ledger.store.row_checks`, which must spell the expression and the condition just as they are here.
EVENT_BY_KEY = """
CREATE INDEX event_by_key ON ledger_event
       (substring(encode(substr(facts, position('}'::bytea IN facts)), 'escape')
                  FROM '"key":"([0-9a-f]+)"'), at)
 WHERE type IN ('intent.created', 'intent.revised', 'memory.written')
   AND position('"key":"'::bytea IN facts) > 0"""

UNSEEN_INTENT = Q(seen_by__isnull=False) | Q(form="described")
LEFT_CHILDREN = Q(children__gt=0, ended__isnull=False) & ~Q(lineage=[])
UNSEEN_TASK = ~Q(root=None) & (Q(has_unseen=True) | ~Q(unseen_since=None))


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_clock_and_triggers")]
    operations = [
        migrations.AddField("intent", "seen_by", models.JSONField(null=True)),
        migrations.AddField("intent", "undoer", models.UUIDField(null=True)),
        migrations.AddField("task", "format", models.IntegerField(default=1)),
        migrations.AddField("task", "has_unseen", models.BooleanField(default=False)),
        migrations.AddField("task", "retries", models.IntegerField(default=0)),
        migrations.AddField("task", "unseen_since", models.DateTimeField(null=True)),
        migrations.AddIndex(
            "intent", models.Index(name="intent_unseen", fields=["task"], condition=UNSEEN_INTENT)
        ),
        migrations.AddIndex(
            "task", models.Index(name="task_left_children", fields=["id"], condition=LEFT_CHILDREN)
        ),
        migrations.AddIndex(
            "task", models.Index(name="task_unseen", fields=["root"], condition=UNSEEN_TASK)
        ),
        migrations.RunSQL([UNSEEN_SINCE, HAS_UNSEEN, EVENT_BY_KEY]),
        migrations.CreateModel(
            name="ErasedCapAmount",
            fields=[
                ("intent", models.UUIDField(primary_key=True, serialize=False)),
                ("sealed", models.TextField()),
                ("until", models.DateTimeField()),
            ],
            options={"db_table": "ledger_capshare"},
        ),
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
