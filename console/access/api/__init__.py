"""Accounts, groups, their roles, and tokens."""

from console.access.api import accounts, groups, roles, tokens
from console.http.api.viewsets import ApiRouter

router = ApiRouter()
router.register("", roles.RoleViewSet)
router.register("", accounts.SignInViewSet)
router.register("accounts", accounts.AccountViewSet)
router.register("groups", groups.GroupViewSet)
router.register("tokens", tokens.TokenViewSet)
