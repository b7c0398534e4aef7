"""Accounts, groups, their roles, and tokens."""

from console.access.api import groups, people, roles, tokens
from console.http.api.routing import route

urlpatterns = [
    route("me", get=roles.get_me),
    route("roles", get=roles.list_roles),
    route("accounts", get=people.list_accounts, post=people.add_account),
    route("accounts/<id>", get=people.get_account, patch=people.change_account),
    route("accounts/<id>/grant", post=people.grant_to_account),
    route("accounts/<id>/revoke", post=people.revoke_from_account),
    route("accounts/<id>/deactivate", post=people.deactivate_account),
    route("accounts/<id>/reactivate", post=people.reactivate_account),
    route("accounts/<id>/password-link", post=people.issue_password_link),
    route("accounts/<id>/reset-totp", post=people.reset_totp),
    route("sign-in", get=people.get_sign_in, patch=people.change_sign_in),
    route("groups", get=groups.list_groups, post=groups.add_group),
    route("groups/<name>", get=groups.get_group, delete=groups.remove_group),
    route("groups/<name>/grant", post=groups.grant_to_group),
    route("groups/<name>/revoke", post=groups.revoke_from_group),
    route("groups/<name>/members/<id>", put=groups.add_member, delete=groups.remove_member),
    route("tokens", get=tokens.list_tokens, post=tokens.add_token),
    route("tokens/<id>", get=tokens.get_token),
    route("tokens/<id>/revoke", post=tokens.revoke_token),
]
