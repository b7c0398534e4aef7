"""Reads a person's groups from an identity provider's claims.

An empty result removes the person from every group. So a claim that cannot be understood raises an
error, and is never read as empty.
"""

import re
from collections.abc import Collection
from typing import Any


class UnreadableGroups(Exception):
    """Its message gives the cause and the fix, and quotes nothing that the provider sent."""


def read(claims: dict[str, Any], name: str, mapped: Collection[str]) -> set[str]:
    """Return the provider's names for the person's groups. `mapped` are those that we map."""
    listed = _claim(claims, name)
    if listed is None:
        elsewhere = claims.get("_claim_names") or ()
        too_many = name == "groups" and (claims.get("hasgroups") or "groups:src1" in claims)
        if too_many or (isinstance(elsewhere, dict) and name in elsewhere):
            raise UnreadableGroups(
                f"The provider left out the claim {name}, as Microsoft Entra does for someone in "
                "more than 200 groups. An admin can have it send only the groups that are "
                "assigned to this application, or map app roles instead."
            )
        return set()  # Most providers leave the claim out for someone who is in no group.
    if isinstance(listed, str):
        # One group may come by itself. Several in one string are not split, since whoever can name
        # a group "x,admins" would then be an admin.
        if listed in mapped or not any(_is_among(group, listed) for group in mapped):
            return {listed}
    elif isinstance(listed, list) and all(type(group) in (str, int) for group in listed):
        return set(map(str, listed))
    raise _not_a_list(name)


def _claim(claims: dict[str, Any], name: str) -> object:
    """A name with dots in it, such as realm_access.roles, is a path unless a claim is so named."""
    if name in claims or "://" in name:
        return claims.get(name)
    value: object = claims
    for part in name.split("."):
        if not isinstance(value, dict):
            raise _not_a_list(name)
        if (value := value.get(part)) is None:
            return None
    return value


def _is_among(group: str, text: str) -> bool:
    separator = r"""[\s,;|"'\[\]]"""
    return re.search(rf"(^|{separator}){re.escape(group)}($|{separator})", text) is not None


def _not_a_list(name: str) -> UnreadableGroups:
    return UnreadableGroups(
        f"The provider's claim {name} is not a list of group names. An admin can have it send "
        "one, or name another claim in COUNTERFOIL_OIDC_GROUPS_CLAIM."
    )
