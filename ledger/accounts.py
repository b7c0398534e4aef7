"""Actions on accounts, their roles and their tokens. Each is an event in the system chain."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable, Sequence

from django.conf import settings
from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q
from guardian.shortcuts import assign_perm

from counterfoil._definitions import NAME
from ledger import writer
from ledger.access import COMMAND_LINE, Actor, May, roles
from ledger.database import query
from ledger.draft import text
from ledger.errors import Conflict, Invalid, NotFound
from ledger.models import Account, Agent, Token
from ledger.models.catalog import ROLES
from ledger.pure import facts as f

_ACCOUNT = re.compile(r"user:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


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


def setup_link() -> str | None:
    """The path of the page that makes the first admin, for as long as there is none."""
    return None if _has_admin() else f"/setup/{_setup_signer().sign('first')}/"


def check_setup_token(token: str) -> None:
    try:
        _setup_signer().unsign(token, max_age=settings.PASSWORD_RESET_TIMEOUT)
    except signing.BadSignature:
        raise NotFound(
            "bad_link", "This link is wrong or has expired. Start Counterfoil again for a new one."
        ) from None
    if _has_admin():
        raise Conflict("already_set_up", "This link is spent: there is an admin now. Sign in.")


@transaction.atomic
def add_first_admin(token: str, name: str, password: str, also: Collection[str]) -> Account:
    """The link was printed by a command, so it acts with that command's authority."""
    query("SELECT FROM ledger_log FOR UPDATE")  # Of two who race, one is first.
    check_setup_token(token)
    account = add(COMMAND_LINE, name, ["admin", *also])
    account.set_password(password)
    account.save(update_fields=["password"])
    return account


def _setup_signer() -> signing.TimestampSigner:
    return signing.TimestampSigner(salt="setup", sep="~")


def _has_admin() -> bool:
    admin = roles().get(codename="admin")
    holders = Q(user_permissions=admin) | Q(groups__permissions=admin)
    return Account.objects.filter(holders, is_active=True).exists()


def names(actors: Iterable[str]) -> dict[str, str]:
    """What to call each of these actors: an account by its name, anything else by its id."""
    named = {actor: "command line" if actor == COMMAND_LINE.id else actor for actor in actors}
    ids = [actor.removeprefix("user:") for actor in named if _ACCOUNT.fullmatch(actor)]
    rows = Account.objects.filter(id__in=ids).values_list("id", "username")
    return named | {f"user:{id}": name for id, name in rows}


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
