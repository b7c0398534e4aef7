from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("host", models.TextField()),
                ("pid", models.IntegerField()),
                ("agents", models.JSONField(default=list)),
                ("tools", models.JSONField(default=dict)),
                ("capacity", models.IntegerField(default=0)),
                ("alive_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                ("task", models.UUIDField(primary_key=True, serialize=False)),
                ("state", models.BinaryField()),
                ("tag", models.BinaryField()),
            ],
        ),
    ]
