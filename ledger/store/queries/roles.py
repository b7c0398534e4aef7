"""Reads the roles and groups that Django's and guardian's tables give each active account.

Every request runs this. Guardian's API needs several queries for it: docs/decisions/roles.md.
"""

from typing import NamedTuple
from uuid import UUID

from ledger.models import Token
from ledger.models.catalog import ROLES
from ledger.store import clock
from ledger.store.database import first_query, query

_ROLES = f"""
a.id, ARRAY(
    SELECT ARRAY[codename, agent]::text[] FROM (
        SELECT account_id, permission_id, NULL::varchar AS agent
          FROM ledger_account_user_permissions
        UNION ALL SELECT account_id, permission_id, NULL FROM auth_group_permissions
          JOIN ledger_account_groups USING (group_id)
        UNION ALL SELECT user_id, permission_id, object_pk FROM guardian_userobjectpermission
        UNION ALL SELECT account_id, permission_id, object_pk FROM guardian_groupobjectpermission
          JOIN ledger_account_groups USING (group_id)
    ) held
      JOIN auth_permission permission ON permission.id = permission_id
      JOIN django_content_type type ON type.id = content_type_id
     WHERE account_id = a.id AND app_label = 'ledger' AND codename IN {ROLES}
), ARRAY(
    SELECT name::text FROM auth_group JOIN ledger_account_groups ON auth_group.id = group_id
     WHERE account_id = a.id
)"""
_ACTIVE = f"SELECT {_ROLES} FROM ledger_account a WHERE is_active"
_TOKEN = [field.attname for field in Token._meta.fields]
_WITH_HASH = f"""
SELECT {_ROLES}, username, ledger_now(), {", ".join(f"token.{name}" for name in _TOKEN)}
  FROM ledger_token token JOIN ledger_account a ON a.id = token.account_id
 WHERE hash = %(hash)s AND is_active"""


class StoredRoles(NamedTuple):
    account: UUID
    grants: list[tuple[str, str | None]]
    """Each is a role and its agent, or None for every agent. Those of its groups are included."""
    groups: list[str]


def of_account(id: UUID) -> StoredRoles | None:
    rows = query(f"{_ACTIVE} AND id = %(id)s", {"id": id})
    return StoredRoles(*rows[0]) if rows else None


def of_token(hash: str) -> tuple[Token, str, StoredRoles] | None:
    """The token with this hash, and its account's name and roles. An API request begins here."""
    for account, grants, groups, name, now, *token in first_query(_WITH_HASH, {"hash": hash}):
        clock.observe(now)
        return Token.from_db(None, _TOKEN, token), name, StoredRoles(account, grants, groups)
    return None


def of_everyone() -> list[StoredRoles]:
    return [StoredRoles(*row) for row in query(_ACTIVE)]
