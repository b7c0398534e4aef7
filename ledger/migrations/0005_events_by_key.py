from django.db import migrations

# For `ledger.store.row_checks`, which must spell the expression and the condition just as they are here.
INDEX = """
CREATE INDEX event_by_key ON ledger_event
       (substring(encode(substr(facts, position('}'::bytea IN facts)), 'escape')
                  FROM '"key":"([0-9a-f]+)"'), at)
 WHERE type IN ('intent.created', 'intent.revised', 'memory.written')
   AND position('"key":"'::bytea IN facts) > 0"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0004_erasure")]
    operations = [migrations.RunSQL(INDEX, "DROP INDEX event_by_key")]
