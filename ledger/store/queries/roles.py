"""Reads the roles and groups that Django's and guardian's tables give each active account.

Every request runs this. Guardian's API needs several queries for it: docs/decisions/roles.md.
"""

from typing import NamedTuple
from uuid import UUID

from ledger.models.catalog import ROLES
from ledger.store.database import query

_ACTIVE = """
SELECT a.id, ARRAY(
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
     WHERE account_id = a.id AND app_label = 'ledger' AND codename = ANY(%(roles)s)
), ARRAY(
    SELECT name::text FROM auth_group JOIN ledger_account_groups ON auth_group.id = group_id
     WHERE account_id = a.id
) FROM ledger_account a WHERE is_active"""


class StoredRoles(NamedTuple):
    account: UUID
    grants: list[tuple[str, str | None]]
    """Each is a role and its agent, or None for every agent. Those of its groups are included."""
    groups: list[str]


def of_account(id: UUID) -> StoredRoles | None:
    rows = query(f"{_ACTIVE} AND id = %(id)s", {"id": id, "roles": list(ROLES)})
    return StoredRoles(*rows[0]) if rows else None


def of_everyone() -> list[StoredRoles]:
    return [StoredRoles(*row) for row in query(_ACTIVE, {"roles": list(ROLES)})]
