"""Lets a database role run Counterfoil, and neither alter its tables nor rewrite its record.

The role owns nothing and may create nothing, so it cannot drop a trigger or replace a function.
"""

from django.db import connection, transaction
from psycopg import sql

from ledger.errors import StartupError
from ledger.store.database import query

_ORDINARY = "SELECT, INSERT, UPDATE, DELETE"
_NARROWER = {
    "ledger_event": "SELECT",
    "ledger_compactevent": "SELECT, INSERT",
    "ledger_leaf": "SELECT, INSERT",
    "ledger_definition": "SELECT, INSERT",
    "ledger_markedtask": "SELECT, INSERT",
    # A trigger lets parts go only once their chain has a sealed erasure.
    "ledger_part": "SELECT, INSERT, DELETE",
    "ledger_head": "SELECT, INSERT, UPDATE",
    "ledger_log": "SELECT, UPDATE (seq, head, fingerprints)",
    "django_migrations": "SELECT",
}
_GRANT = f"""
REVOKE ALL ON ALL TABLES IN SCHEMA {{schema}} FROM {{role}};
GRANT CONNECT ON DATABASE {{database}} TO {{role}};
GRANT USAGE ON SCHEMA {{schema}}, pgmq TO {{role}};
GRANT {_ORDINARY} ON ALL TABLES IN SCHEMA {{schema}}, pgmq TO {{role}};
GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA {{schema}}, pgmq TO {{role}};
ALTER DEFAULT PRIVILEGES IN SCHEMA pgmq GRANT {_ORDINARY} ON TABLES TO {{role}};
ALTER DEFAULT PRIVILEGES IN SCHEMA pgmq GRANT USAGE, SELECT ON SEQUENCES TO {{role}};
GRANT EXECUTE ON FUNCTION {{function}} TO {{role}};
REVOKE ALL ON {", ".join(_NARROWER)} FROM {{role}};
{"".join(f"GRANT {rights} ON {table} TO {{role}};" for table, rights in _NARROWER.items())}
"""
# A role that was granted before is recognised by its right to update this one column.
_GRANTED = """
SELECT pg_get_userbyid(grantee)::text FROM pg_attribute, aclexplode(attacl)
 WHERE attrelid = 'ledger_log'::regclass AND attname = 'head' AND grantee <> 0
"""
# MEMBER, because a role can become any that it belongs to, whether or not it inherits from it.
_POWERS = """
SELECT bool_or(rolsuper), bool_or(role.oid IN (relowner, nspowner, datdba)),
       bool_or(rolcreaterole AND current_setting('server_version_num')::int < 160000
               OR rolname IN ('pg_write_server_files', 'pg_execute_server_program')),
       bool_or(has_schema_privilege(role.oid, relnamespace, 'CREATE')
               OR has_database_privilege(role.oid, db.oid, 'CREATE')),
       bool_or(has_any_column_privilege(role.oid, class.oid, 'UPDATE')
               OR has_table_privilege(role.oid, class.oid, 'TRUNCATE, TRIGGER')
               OR has_table_privilege(role.oid, class.oid, 'DELETE') AND relname <> 'ledger_part')
  FROM pg_roles role, pg_class class JOIN pg_namespace space ON space.oid = relnamespace,
       pg_database db
 WHERE pg_has_role(%(role)s::name, role.oid, 'MEMBER') AND datname = current_database()
   AND class.oid = ANY('{ledger_event, ledger_compactevent, ledger_leaf, ledger_definition,
                         ledger_part}'::regclass[])
"""
_WORDS = (
    "is a superuser, or can become one",
    "owns the ledger's tables, schema or database, or belongs to a role that does",
    "may create roles or write the server's files",
    "may create objects in the ledger's schema or database",
    "has wider rights on the ledger's tables, itself or through PUBLIC or another role",
)


def excess(role: str) -> str | None:
    """How this role could alter the ledger's tables, if it could."""
    [powers] = query(_POWERS, {"role": role})
    return next((words for words, has in zip(_WORDS, powers, strict=True) if has), None)


@transaction.atomic
def grant(roles: list[str], queue_function: str) -> None:
    """Grant these roles the tables, and the broker's function that opens a queue.

    Roles that were granted before are granted again, since a migration may have added tables.
    """
    [(schema, database, is_owner)] = query(
        """SELECT current_schema()::text, current_database()::text, pg_has_role(relowner, 'USAGE')
             FROM pg_class WHERE oid = 'ledger_event'::regclass"""
    )
    if not is_owner:
        if roles:
            raise StartupError("Only the tables' owner can grant them. Migrate as that role.")
        return
    for role in dict.fromkeys([*roles, *(name for (name,) in query(_GRANTED))]):
        if not query("SELECT FROM pg_roles WHERE rolname::text = %(role)s", {"role": role}):
            raise StartupError(
                f"The database has no role {role!r}. Make it first, with CREATE ROLE … LOGIN."
            )
        names = {"schema": schema, "database": database, "role": role}
        quoted = {key: sql.Identifier(name) for key, name in names.items()}
        statement = sql.SQL(_GRANT).format(function=sql.SQL(queue_function), **quoted)
        with connection.wrap_database_errors:
            connection.connection.execute(statement)
        if role in roles and (why := excess(role)):
            raise StartupError(
                f"The role {role!r} {why}, so it could alter the ledger. Nothing was granted. "
                "Take that away, or name a role that has no rights of its own."
            )
