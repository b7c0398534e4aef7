import uuid

import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Definition",
            fields=[
                ("version", models.TextField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("name", models.TextField()),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Guard",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("version", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Head",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("note", models.TextField()),
                ("signed_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Log",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("fingerprints", models.JSONField()),
                ("seq", models.BigIntegerField(default=0)),
                ("head", models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Opening",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "day",
                        "account",
                        "task",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("day", models.DateField()),
                ("account", models.UUIDField()),
                ("task", models.UUIDField()),
            ],
        ),
        migrations.CreateModel(
            name="Part",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "chain",
                        "commitment",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("chain", models.UUIDField()),
                ("commitment", models.TextField()),
                ("key", models.TextField()),
                ("ciphertext", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Purge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("chain", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("request", models.UUIDField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "task",
                        "mark",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("task", models.UUIDField()),
                ("mark", models.BigIntegerField()),
                ("state", models.BinaryField()),
                ("tag", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Unsealed",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("chain", models.UUIDField()),
                ("seq", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                (
                    "first_name",
                    models.CharField(blank=True, max_length=150, verbose_name="first name"),
                ),
                (
                    "last_name",
                    models.CharField(blank=True, max_length=150, verbose_name="last name"),
                ),
                (
                    "email",
                    models.EmailField(blank=True, max_length=254, verbose_name="email address"),
                ),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                (
                    "date_joined",
                    models.DateTimeField(
                        default=django.utils.timezone.now, verbose_name="date joined"
                    ),
                ),
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("identity", models.TextField(blank=True, null=True, unique=True)),
                ("generation", models.IntegerField(default=0)),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("agent", models.TextField()),
                ("status", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("status_at", models.DateTimeField()),
                ("task", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("intent", models.UUIDField()),
                ("tool", models.TextField()),
                ("digest", models.TextField()),
                ("arguments", models.TextField()),
                ("revision", models.IntegerField()),
                ("before", models.TextField(null=True)),
                ("summary", models.TextField(null=True)),
                ("ruling", models.JSONField()),
                ("quorum", models.IntegerField()),
                ("stages", models.JSONField()),
                ("stage", models.IntegerField()),
                ("barred", models.JSONField()),
                ("escalated", models.BooleanField()),
                ("escalate_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("votes", models.JSONField()),
                ("used", models.BooleanField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["task", "seq"], name="approval_of_task"),
                    models.Index(fields=["created_at", "id"], name="approval_newest"),
                    models.Index(fields=["status", "created_at"], name="approval_by_status"),
                    models.Index(
                        condition=models.Q(("status", "pending")),
                        fields=["expires_at"],
                        name="approval_expiring",
                    ),
                    models.Index(
                        condition=models.Q(("status", "pending")),
                        fields=["escalate_at"],
                        name="approval_escalating",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("concurrency", models.IntegerField(null=True)),
                ("topics", models.JSONField(default=list)),
                ("tools", models.JSONField(default=dict)),
                (
                    "definition",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="ledger.definition",
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("viewer", "Viewer"),
                    ("approver", "Approver"),
                    ("operator", "Operator"),
                    ("auditor", "Auditor"),
                    ("admin", "Admin"),
                    ("service", "Service"),
                ],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "chain",
                        "seq",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("chain", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("header", models.BinaryField()),
                ("facts", models.BinaryField()),
                ("salt", models.BinaryField()),
                ("tag", models.BinaryField()),
                ("type", models.TextField()),
                ("at", models.DateTimeField()),
                ("agent", models.TextField(null=True)),
                ("actor", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["type", "at", "chain", "seq"], name="event_by_type"),
                    models.Index(
                        fields=["agent", "type", "at", "chain", "seq"], name="event_by_agent"
                    ),
                    models.Index(
                        fields=["actor", "type", "at", "chain", "seq", "agent"],
                        name="event_by_actor",
                    ),
                    models.Index(
                        django.db.models.expressions.RawSQL(
                            'substring(encode(facts, \'escape\') FROM \'"(?:first_task|source|to)":"([^"]*)"\')',
                            (),
                        ),
                        condition=models.Q(
                            (
                                "type__in",
                                ("call.deduplicated", "call.refused", "memory.read", "signal.sent"),
                            )
                        ),
                        name="event_mentions",
                    ),
                    models.Index(
                        condition=models.Q(
                            (
                                "type__in",
                                (
                                    "attempt.started",
                                    "intent.created",
                                    "intent.succeeded",
                                    "model.replied",
                                    "step.completed",
                                ),
                            ),
                            _negated=True,
                        ),
                        fields=["chain", "seq"],
                        name="event_notable",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("chain", uuid.UUID("00000000-0000-0000-0000-000000000000"))
                        ),
                        fields=["type", "seq"],
                        name="system_by_type",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Intent",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("agent", models.TextField()),
                ("status", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("status_at", models.DateTimeField()),
                ("task", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("address", models.TextField()),
                ("tool", models.TextField()),
                ("version", models.TextField()),
                ("requested", models.TextField()),
                ("arguments", models.TextField()),
                ("digest", models.TextField()),
                ("revision", models.IntegerField()),
                ("backoff", models.JSONField()),
                ("attempt_limit", models.IntegerField()),
                ("ruling", models.JSONField()),
                ("gate", models.JSONField(null=True)),
                ("own_gate", models.JSONField(null=True)),
                ("before", models.TextField(null=True)),
                ("summary", models.TextField(null=True)),
                ("explanation", models.TextField(null=True)),
                ("edit", models.TextField(null=True)),
                ("editors", models.JSONField()),
                ("key", models.TextField(null=True)),
                ("key_lifetime", models.FloatField(null=True)),
                ("holds_key", models.BooleanField()),
                ("approval", models.UUIDField(null=True)),
                ("attempts", models.JSONField()),
                ("next", models.TextField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("why", models.TextField(null=True)),
                ("misses", models.IntegerField()),
                ("reader", models.TextField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                ("absent_at", models.DateTimeField(null=True)),
                ("result", models.TextField(null=True)),
                ("form", models.TextField(null=True)),
                ("error", models.TextField(null=True)),
                ("conflict", models.TextField(null=True)),
                ("verification", models.TextField(null=True)),
                ("finding", models.TextField(null=True)),
                ("flagged", models.BooleanField()),
                ("throttled", models.BooleanField()),
                ("abandoned", models.BooleanField()),
                ("compensation", models.TextField(null=True)),
                ("undoes", models.UUIDField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["task", "seq"], name="intent_of_task"),
                    models.Index(fields=["created_at", "id"], name="intent_newest"),
                    models.Index(
                        condition=models.Q(
                            ("status__in", ("awaiting_approval", "ready", "in_flight", "in_doubt"))
                        ),
                        fields=["status", "task"],
                        name="intent_open",
                    ),
                    models.Index(
                        condition=models.Q(("status__in", ("failed", "rejected", "withdrawn"))),
                        fields=["status", "created_at"],
                        name="intent_not_done",
                    ),
                    models.Index(
                        condition=models.Q(("status", "succeeded"), ("verification", "owed")),
                        fields=["task"],
                        name="intent_to_verify",
                    ),
                    models.Index(
                        condition=models.Q(("next", "readback")),
                        fields=["due_at"],
                        name="intent_to_check",
                    ),
                    models.Index(
                        condition=models.Q(("key", None), _negated=True),
                        fields=["key"],
                        name="intent_by_key",
                    ),
                    models.Index(
                        condition=models.Q(("conflict", None), _negated=True),
                        fields=["key"],
                        name="intent_conflict",
                    ),
                    models.Index(
                        condition=models.Q(("flagged", True)),
                        fields=["status_at"],
                        name="intent_flagged",
                    ),
                    models.Index(fields=["tool", "status_at"], name="intent_of_tool"),
                    models.Index(
                        condition=models.Q(("throttled", True)),
                        fields=["tool", "due_at"],
                        name="intent_throttled",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("holds_key", True)),
                        fields=("key",),
                        name="one_holder_per_key",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("kind", models.TextField()),
                ("actor", models.TextField()),
                ("seq", models.BigIntegerField(null=True)),
                ("status", models.TextField(default="queued")),
                ("tries", models.IntegerField(default=0)),
                ("progress", models.FloatField(default=0)),
                ("created_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("outcome", models.JSONField(default=dict)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("ended_at", None)),
                        fields=["created_at"],
                        name="job_open",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Chunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("file", models.TextField()),
                ("commitment", models.TextField()),
                ("key", models.TextField()),
                ("ciphertext", models.BinaryField()),
                (
                    "job",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="ledger.job"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Leaf",
            fields=[
                ("index", models.BigIntegerField(primary_key=True, serialize=False)),
                ("chain", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("hashes", models.BinaryField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("chain", "seq"), name="sealed_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("task", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("key", models.TextField()),
                ("version", models.BigIntegerField()),
                ("value", models.TextField()),
            ],
            options={
                "indexes": [models.Index(fields=["task", "seq"], name="memory_of_task")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("key", "version"), name="one_writer_per_version"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Question",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("agent", models.TextField()),
                ("status", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("status_at", models.DateTimeField()),
                ("task", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("address", models.TextField()),
                ("arguments", models.TextField()),
                ("schema", models.TextField()),
                ("complaint", models.TextField(null=True)),
                ("to", models.JSONField()),
                ("escalate_to", models.JSONField()),
                ("escalate_at", models.DateTimeField(null=True)),
                ("escalated", models.BooleanField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("answer", models.TextField(null=True)),
                ("answered_by", models.TextField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["task", "seq"], name="question_of_task"),
                    models.Index(fields=["created_at", "id"], name="question_newest"),
                    models.Index(fields=["status", "created_at"], name="question_by_status"),
                    models.Index(
                        condition=models.Q(("status", "pending")),
                        fields=["expires_at"],
                        name="question_expiring",
                    ),
                    models.Index(
                        condition=models.Q(("status", "pending")),
                        fields=["escalate_at"],
                        name="question_escalating",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Signal",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("task", models.UUIDField()),
                ("seq", models.BigIntegerField()),
                ("name", models.TextField()),
                ("sender", models.TextField()),
                ("value", models.TextField()),
                ("receipt", models.UUIDField(null=True)),
                ("created_at", models.DateTimeField()),
                ("taken", models.BooleanField()),
            ],
            options={
                "indexes": [models.Index(fields=["task", "seq"], name="signal_of_task")],
                "constraints": [
                    models.UniqueConstraint(fields=("receipt",), name="one_signal_per_receipt")
                ],
            },
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "task",
                        "kind",
                        "value",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("task", models.UUIDField()),
                ("kind", models.TextField()),
                ("value", models.TextField()),
            ],
            options={
                "indexes": [models.Index(fields=["kind", "value", "task"], name="tag_by_value")],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("agent", models.TextField()),
                ("status", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("status_at", models.DateTimeField()),
                ("version", models.TextField()),
                ("starter", models.TextField()),
                ("on_behalf_of", models.TextField(null=True)),
                ("input", models.TextField()),
                ("seq", models.BigIntegerField()),
                ("head", models.TextField()),
                ("ended", models.TextField(null=True)),
                ("blocked", models.TextField(null=True)),
                ("paused", models.BooleanField()),
                ("worker", models.TextField(null=True)),
                ("epoch", models.BigIntegerField()),
                ("crashes", models.IntegerField()),
                ("waits", models.JSONField()),
                ("waiting_for", models.TextField(null=True)),
                ("ready_at", models.DateTimeField(null=True)),
                ("outcome", models.TextField(null=True)),
                ("last_at", models.DateTimeField()),
                ("saved", models.TextField()),
                ("state_version", models.IntegerField()),
                ("continuation", models.BigIntegerField()),
                ("budget", models.JSONField(null=True)),
                ("requesters", models.JSONField()),
                ("origin", models.JSONField(null=True)),
                ("source", models.UUIDField(null=True)),
                ("lineage", models.JSONField()),
                ("root", models.UUIDField(null=True)),
                ("hops", models.IntegerField()),
                ("lane", models.TextField(null=True)),
                ("position", models.BigIntegerField()),
                ("remote", models.BooleanField()),
                ("summoned", models.BooleanField()),
                ("held_up", models.BooleanField()),
                ("unwinding", models.TextField(null=True)),
                ("cause", models.TextField(null=True)),
                ("not_done", models.TextField(null=True)),
                ("flagged", models.BooleanField()),
                ("retrying_since", models.DateTimeField(null=True)),
                ("judged_right", models.BooleanField(null=True)),
                ("case", models.TextField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("children", models.BigIntegerField()),
                ("unread", models.BigIntegerField()),
                ("calls", models.BigIntegerField()),
                ("tokens", models.BigIntegerField()),
                ("cost_nanos", models.BigIntegerField()),
                ("running_ms", models.BigIntegerField()),
                ("erased_at", models.DateTimeField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["created_at", "id"], name="task_newest"),
                    models.Index(fields=["agent", "created_at"], name="task_of_agent"),
                    models.Index(fields=["status", "created_at"], name="task_by_status"),
                    models.Index(
                        condition=models.Q(("ready_at", None), _negated=True),
                        fields=["agent", "ready_at"],
                        name="task_ready",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("remote", True),
                            ("summoned", False),
                            models.Q(("ready_at", None), _negated=True),
                        ),
                        fields=["ready_at"],
                        name="task_to_summon",
                    ),
                    models.Index(
                        condition=models.Q(("ended__isnull", False), ("erased_at", None)),
                        fields=["agent", "status_at"],
                        name="task_retained",
                    ),
                    models.Index(
                        condition=models.Q(("worker", None), _negated=True),
                        fields=["agent"],
                        name="task_held",
                    ),
                    models.Index(
                        condition=models.Q(("flagged", True)),
                        fields=["ended", "status_at"],
                        include=("agent", "id"),
                        name="task_flagged",
                    ),
                    models.Index(
                        condition=models.Q(("retrying_since", None), _negated=True),
                        fields=["retrying_since"],
                        name="task_retrying",
                    ),
                    models.Index(
                        condition=models.Q(("held_up", True)), fields=["id"], name="task_held_up"
                    ),
                    models.Index(
                        condition=models.Q(("source", None), _negated=True),
                        fields=["source"],
                        name="task_by_source",
                    ),
                    models.Index(
                        condition=models.Q(("root", None), _negated=True),
                        fields=["root"],
                        name="task_by_family",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("ended", None), models.Q(("lane", None), _negated=True)
                        ),
                        fields=["lane", "position"],
                        name="task_in_lane",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("children__gt", 0),
                            models.Q(
                                ("ended", "killed"),
                                models.Q(("unwinding", None), _negated=True),
                                _connector="OR",
                            ),
                        ),
                        fields=["id"],
                        name="task_ending_children",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("ended", None), models.Q(("due_at", None), _negated=True)
                        ),
                        fields=["due_at"],
                        name="task_due",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("hash", models.TextField(unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("label", models.TextField(default="")),
                ("expires_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="account",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("username"), name="one_account_per_name"
            ),
        ),
    ]
