"""Accounts, groups, their roles, and API tokens. Most of these routes are for admins."""

from console.access.api import accounts, groups, roles, tokens
from console.http.api.viewsets import ApiRouter

router = ApiRouter()
router.register("", roles.RoleViewSet)
router.register("", accounts.SignInViewSet)
router.register("accounts", accounts.AccountViewSet)
router.register("groups", groups.GroupViewSet)
router.register("tokens", tokens.TokenViewSet)
