from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workers", "0003_word_index"),
    ]

    operations = [
        migrations.AddField(
            model_name="share",
            name="last_ms",
            field=models.IntegerField(default=-1),
        ),
    ]
