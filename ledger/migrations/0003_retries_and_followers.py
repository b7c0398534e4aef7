from django.db import migrations, models
from django.db.models import Q

# The query tables must say what folding the events gives.
UNSEEN_SINCE = """
UPDATE ledger_task SET unseen_since = status_at WHERE ended <> 'completed' AND lineage <> '[]'"""
HAS_UNSEEN = """
UPDATE ledger_task SET has_unseen = true
 WHERE id IN (SELECT chain FROM ledger_event WHERE type = 'task.forked'
              UNION SELECT task FROM ledger_intent WHERE form = 'described')"""

# These fill `MarkedTask`. The root comes from the first event, as the task's row may be altered.
IS_MARKED = "({0}.has_unseen OR {0}.unseen_since IS NOT NULL OR {0}.origin->>'kind' = 'fork')"
MARK = r"""
INSERT INTO ledger_markedtask (root, task)
SELECT coalesce(substring(encode(facts, 'escape') FROM '"lineage":\["([0-9a-f-]+)"')::uuid, chain), chain
  FROM ledger_event WHERE seq = 1 AND chain IN ({}) ON CONFLICT DO NOTHING"""
MARKING = [
    MARK.format(f"SELECT id FROM ledger_task task WHERE {IS_MARKED.format('task')}"),
    f"""CREATE FUNCTION ledger_mark() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN {MARK.format("NEW.id")}; RETURN NULL; END $$""",
    f"""CREATE TRIGGER mark_new AFTER INSERT ON ledger_task FOR EACH ROW
        WHEN {IS_MARKED.format("NEW")} EXECUTE FUNCTION ledger_mark()""",
    # Naming the columns spares every other commit the cost of preparing the condition.
    """CREATE TRIGGER mark AFTER UPDATE OF has_unseen, unseen_since ON ledger_task FOR EACH ROW
       WHEN (NEW.has_unseen > OLD.has_unseen OR NEW.unseen_since IS DISTINCT FROM OLD.unseen_since)
       EXECUTE FUNCTION ledger_mark()""",
    """CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_markedtask
       FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()""",
]

UNSEEN_INTENT = Q(seen_by__isnull=False) | Q(form="described")
LEFT_CHILDREN = Q(children__gt=0, ended__isnull=False) & ~Q(lineage=[])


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
        migrations.CreateModel(
            name="MarkedTask",
            fields=[
                ("pk", models.CompositePrimaryKey("root", "task", serialize=False)),
                ("root", models.UUIDField()),
                ("task", models.UUIDField()),
            ],
        ),
        migrations.RunSQL([UNSEEN_SINCE, HAS_UNSEEN, *MARKING]),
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
