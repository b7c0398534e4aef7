"""People's passkeys, which sign their votes. They have no table: the system chain has them.

Once an account has a key, adding or removing one takes a key, and a stolen password cannot do it.
After a loss, an admin removes the account's keys. The next one is then vouched for by no other, and
auditors see it as an exception, with who made the way in.
"""

from typing import Any
from uuid import UUID

from counterfoil import codec
from ledger.access import sessions, webauthn
from ledger.access.actors import Actor
from ledger.access.transactions import administering, chain_lock
from ledger.access.webauthn import Answer
from ledger.errors import Conflict, Forbidden, Invalid, NotFound
from ledger.format import facts as f
from ledger.format import passkeys as signatures
from ledger.format.events import SYSTEM, Event
from ledger.format.passkeys import BadSignature, Passkey
from ledger.models import Account
from ledger.store import keyfile, reading, system_chain, writer
from ledger.store.draft import text

MOST_KEYS = 20
LONGEST_LABEL = 100
_WAY_IN_EVENTS = (
    f.AccountCreated,
    f.PasswordLinkIssued,
    f.PasswordSet,
    f.TotpRemoved,
    f.PasskeyEnrolled,
    f.PasskeyRemoved,
)


def of(owner: str) -> list[Passkey]:
    """The keys that this actor has now, including any that belong to an earlier host name."""
    return [key for key in system_chain.current().passkeys.get(owner, ()) if not key.removed_at]


def usable(owner: str) -> list[Passkey]:
    return [key for key in of(owner) if key.rp_id == webauthn.rp_id()]


def holders() -> set[str]:
    """The actors who have a usable key."""
    return {
        owner
        for owner, keys in system_chain.current().passkeys.items()
        if any(key.rp_id == webauthn.rp_id() and not key.removed_at for key in keys)
    }


def labelled(owner: str) -> list[tuple[Passkey, str]]:
    keys = of(owner)
    stored = reading.values([(SYSTEM, key.label) for key in keys if key.label])
    return [(k, str(codec.decode(stored[k.label])) if k.label in stored else "") for k in keys]


def require_signature(actor: Actor, challenge: bytes, answer: Answer | None) -> f.Assertion:
    """The actor's signature over the challenge, once it has been checked."""
    if not (keys := usable(actor.id)):
        raise Forbidden(
            "passkey_required",
            "This must be signed with a passkey, and this account has none. Sign in to the "
            "console, add one under Sign-in and tokens, and then do it there.",
        )
    if answer is None:
        raise Forbidden(
            "passkey_required",
            "This must be signed with your passkey, which no token or command can do. Open its "
            "page in the console, in a browser that runs JavaScript, and do it there.",
        )
    try:
        key, signed = webauthn.read_signature(answer, keys)
        signatures.check(key, signed, challenge, answer.origin)
    except BadSignature as fault:
        raise Forbidden(
            "bad_signature",
            f"The passkey's signature is not valid, since {fault}. Nothing was changed. "
            "Load the page again, and sign what it shows.",
        ) from None
    return signed


def creation_options(account: Account) -> dict[str, Any]:
    owner = account.actor_id
    return webauthn.creation_options(account, usable(owner), _creation_challenge(owner))


def _creation_challenge(owner: str) -> bytes:
    """It need not be random: a new key proves nothing by itself, and is enrolled only once."""
    return signatures.challenge("enrolment", keyfile.keys().log, owner)


def voucher_challenge(actor: Actor, made: Answer) -> bytes:
    """What one of the actor's keys must sign, to vouch for the key that was just made."""
    _, public_key = webauthn.read_new_key(made, _creation_challenge(actor.id))
    return signatures.voucher_challenge(keyfile.keys().log, actor.id, public_key)


def enrol(actor: Actor, made: Answer, label: str = "", voucher: Answer | None = None) -> None:
    """Add a key to the actor's own account. If it has one already, that one must vouch for it."""
    account, label = _own_account(actor), label.strip()
    if len(label) > LONGEST_LABEL:
        raise Invalid("invalid_label", f"Give the passkey a name of up to {LONGEST_LABEL} letters.")
    credential, public_key = webauthn.read_new_key(made, _creation_challenge(actor.id))
    with chain_lock():
        ever = system_chain.current().passkeys.get(actor.id, ())
        if signatures.is_among(ever, public_key) or any(k.credential == credential for k in ever):
            raise Conflict("unchanged", "That passkey has been added before. Make a new one.")
        if len(of(actor.id)) >= MOST_KEYS:
            message = f"An account can have {MOST_KEYS} passkeys. Remove one first."
            raise Conflict("too_many_passkeys", message)
        expected = signatures.voucher_challenge(keyfile.keys().log, actor.id, public_key)
        signed = require_signature(actor, expected, voucher) if usable(actor.id) else None
        enrolled = f.PasskeyEnrolled(
            account=account,
            credential=credential,
            public_key=public_key,
            rp_id=webauthn.rp_id(),
            voucher=signed,
            ways_in=() if signed else _ways_in(account),
        )
        writer.record(actor.id, enrolled, label=text(label))


def removal_challenge(owner: str, fingerprint: str) -> bytes:
    return signatures.challenge("removal", keyfile.keys().log, owner, fingerprint)


def remove(actor: Actor, fingerprint: str, answer: Answer | None) -> None:
    """Remove one of the actor's own keys. Any of them may sign for that, including itself."""
    account = _own_account(actor)
    with chain_lock():
        if all(key.fingerprint != fingerprint for key in of(actor.id)):
            raise NotFound("not_found", "You have no such passkey. It may have been removed.")
        require_signature(actor, removal_challenge(actor.id, fingerprint), answer)
        writer.record(actor.id, f.PasskeyRemoved(account=account, key=fingerprint))


def reset(actor: Actor, account: Account) -> None:
    """Remove every key of someone who has lost theirs. A lost phone is signed out too."""
    with administering(actor):
        if not (keys := of(account.actor_id)):
            raise Conflict("unchanged", f"{account} has no passkey.")
        for key in keys:
            writer.record(actor.id, f.PasskeyRemoved(account=account.id, key=key.fingerprint))
        sessions.end_all(actor.id, account)


def _own_account(actor: Actor) -> UUID:
    if actor.account is None or actor.token or "service" in actor.grants:
        message = "Only a person who is signed in to the console can add or remove their passkeys."
        raise Forbidden("forbidden", message)
    return actor.account


def _ways_in(account: UUID) -> tuple[f.WayIn, ...]:
    """Where the account's sign-in came from, and what was taken off it since its last new key."""
    found: dict[f.WayInKind, Event] = {}
    link = None
    for event in reading.system_events([kind.TYPE for kind in _WAY_IN_EVENTS], skip_damaged=True):
        if getattr(event.facts, "account", None) != account:
            continue
        match event.facts:
            case f.AccountCreated() if "identity" in event.facts.parts:
                found["single_sign_on"] = event
            case f.PasswordSet(how="setup"):
                found["setup"] = event
            case f.PasswordLinkIssued():
                link = event
            case f.PasswordSet(how="link") if link:  # Only a link that was used is a way in.
                found.pop("setup", None)
                found["password_link"] = link
            case f.TotpRemoved():
                found["totp_removal"] = event
            case f.PasskeyRemoved():
                found["passkey_removal"] = event
            case f.PasskeyEnrolled():
                found.pop("totp_removal", None)
                found.pop("passkey_removal", None)
    ways = (
        f.WayIn(kind=kind, by=event.header.actor, seq=event.header.seq, at=event.header.at)
        for kind, event in found.items()
    )
    return tuple(sorted(ways, key=lambda way: way.seq))
