from django.db import migrations, models

REVERSED = models.Q(status="reversed")


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_conversations")]
    operations = [
        migrations.AddField("intent", "reversal", models.TextField(null=True)),
        migrations.AddField("intent", "reversed_from", models.TextField(null=True)),
        migrations.AddIndex(
            "intent",
            models.Index(name="intent_reversed", fields=["created_at"], condition=REVERSED),
        ),
    ]
