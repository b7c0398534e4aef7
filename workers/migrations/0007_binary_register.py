from django.db import migrations, models

# The register is made from the events, so a watchdog fills it again.
EMPTY = """
TRUNCATE workers_registerentry, workers_registermark, workers_registertally;
DELETE FROM ledger_followercursor WHERE follower = 'register'"""


class Migration(migrations.Migration):
    dependencies = [("workers", "0006_register")]
    operations = [
        migrations.RunSQL(EMPTY),
        migrations.AlterField("registerentry", "encrypted", models.BinaryField()),
        migrations.AlterField("registertally", "encrypted", models.BinaryField()),
        migrations.RunSQL("ALTER TABLE workers_registerentry ALTER encrypted SET STATISTICS 0"),
    ]
