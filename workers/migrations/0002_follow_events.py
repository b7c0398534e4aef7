from django.db import migrations

# The lock waits for a batch that a watchdog of the previous release may be adding.
MOVE_CURSOR = """
LOCK TABLE workers_progress;
INSERT INTO ledger_followercursor (follower, leaves, at)
SELECT 'health', leaves, at FROM workers_progress"""


class Migration(migrations.Migration):
    dependencies = [("workers", "0001_initial"), ("ledger", "0003_retries_and_followers")]
    operations = [migrations.RunSQL(MOVE_CURSOR), migrations.DeleteModel("Progress")]
