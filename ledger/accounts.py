"""Actions on accounts, their roles and their tokens. Each is an event in the system chain."""

import hashlib
import secrets
from collections.abc import Collection, Sequence

from django.contrib.auth.tokens import default_token_generator
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from guardian.shortcuts import assign_perm

from counterfoil._definitions import NAME
from ledger import writer
from ledger.access import Actor, May, roles
from ledger.draft import text
from ledger.errors import Conflict, Invalid, NotFound
from ledger.models import Account, Agent, Token
from ledger.models.catalog import ROLES
from ledger.pure import facts as f


def find(name: str) -> Account:
    account = Account.objects.filter(username__iexact=Account.normalize_username(name)).first()
    if account is None:
        raise NotFound(
            "not_found", f"There is no account {name}. Add it with: counterfoil user add NAME"
        )
    return account


@transaction.atomic
def add(actor: Actor, name: str, granted: Collection[str], agents: Sequence[str] = ()) -> Account:
    """An account with no password yet, holding those roles on those agents, or on all."""
    actor.require(May.ADMINISTER)
    account = Account(username=Account.normalize_username(name))
    account.set_unusable_password()
    try:
        account.clean_fields()
        with transaction.atomic():
            account.save()
    except ValidationError:
        raise Invalid(
            "invalid_name", f"{name!r} cannot be a name. Use up to 150 letters, digits or @.+-_"
        ) from None
    except IntegrityError:
        raise Conflict("account_exists", f"An account named {name} exists already.") from None
    writer.record(actor.id, f.AccountCreated(account=account.id), name=text(account.username))
    for role in dict.fromkeys(granted):
        for agent in dict.fromkeys(agents) or [None]:
            grant(actor, account, role, agent)
    return account


@transaction.atomic
def grant(actor: Actor, account: Account, role: str, agent: str | None = None) -> None:
    actor.require(May.ADMINISTER)
    if role not in ROLES:
        raise Invalid("unknown_role", f"There is no role {role!r}. Use: {', '.join(ROLES)}.")
    if agent is not None and not NAME.fullmatch(agent):
        raise Invalid("invalid_name", f"{agent!r} cannot be an agent's name.")
    scope = None if agent is None else Agent.objects.get_or_create(name=agent)[0]
    assign_perm(roles().get(codename=role), account, scope)
    writer.record(actor.id, f.RoleGranted(account=account.id, role=role, agent=agent))


def password_link(actor: Actor, account: Account) -> str:
    """The path of a page that sets the password. It stops working once it has been used."""
    actor.require(May.ADMINISTER)
    writer.record(actor.id, f.PasswordLinkIssued(account=account.id))
    return f"/welcome/{account.id}/{default_token_generator.make_token(account)}/"


def _hash(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()


@transaction.atomic
def add_token(actor: Actor, account: Account) -> str:
    actor.require(May.ADMINISTER)
    secret = f"cft_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(account=account, hash=_hash(secret))
    writer.record(actor.id, f.TokenCreated(account=account.id, token=token.id))
    return secret


def bearer_of(secret: str) -> Account | None:
    return Account.objects.filter(tokens__hash=_hash(secret), is_active=True).first()
