from django.db import migrations

# The trigger has queued every event so far, sealed or not, so the follower starts after them all.
# Dropping the trigger locks out writers until this commits. It is one statement, so that an event
# that is sealed meanwhile is counted either as a leaf or as taken early.
START_CURSOR = """
WITH early AS (
    INSERT INTO ledger_takenearly (follower, chain, seq)
    SELECT DISTINCT 'notifications', chain, seq FROM ledger_unsealed)
INSERT INTO ledger_followercursor (follower, leaves, at)
SELECT 'notifications', coalesce(max(index) + 1, 0), ledger_now() FROM ledger_leaf"""


class Migration(migrations.Migration):
    dependencies = [("notifications", "0001_initial"), ("ledger", "0003_retries_and_followers")]
    run_before = [("ledger", "0009_compact_events")]  # It drops the table that has the trigger.
    operations = [
        migrations.RemoveConstraint("outbox", "notifications_enqueue"),
        migrations.RunSQL(START_CURSOR),
    ]
