"""The timeline's sentences for events about access, and for two others on the system chain."""

from console.timeline.sentences import By, Say, Sentences, each, if_set
from ledger.format import facts as f

_METHODS = {"password": "a password", "link": "a one-time link", "oidc": "single sign-on"}
_FAULTS: dict[str | None, str] = {
    "password": "the name and password did not match",
    "code": "the code was wrong",
    "throttled": "there had been too many wrong tries",
    "deactivated": "the account is deactivated",
    "no_role": "the identity provider's groups give no role",
    "provider": "single sign-on did not finish",
}


def _role(words: str) -> Say | By:
    def scoped(holder: str) -> Say | By:
        held = words.replace("…", holder)
        return if_set(
            agent=Say(held.replace("{agent}", "agent {agent}"), icon="lock"),
            otherwise=Say(held.replace("{agent}", "every agent"), icon="lock"),
        )

    return if_set(group=scoped("group {group}"), otherwise=scoped("account {account}"))


def _signed_in(how: str) -> By:
    ways: dict[str | None, str] = {"totp": "an app's code", "recovery_codes": "a recovery code"}
    words = f"{{who}} signed in with {how}"
    with_code = each("second_factor", ways, f"{words} and ….", "quiet", "person")
    return By("second_factor", {**with_code.choices, None: Say(f"{words}.", "quiet", "person")})


SENTENCES: Sentences = {
    f.LogCreated: Say("The ledger was created."),
    f.DefinitionPublished: Say("{who} published a version of {kind} {name}."),
    f.AccountCreated: Say("{who} added account {account}.", icon="person"),
    f.AccountDeactivated: Say("{who} deactivated account {account}.", "warn", "person"),
    f.AccountReactivated: Say("{who} reactivated account {account}.", icon="person"),
    f.EmailChanged: Say("{who} changed the email address of account {account}.", icon="pen"),
    f.PasswordLinkIssued: Say("{who} issued a password link for account {account}.", icon="lock"),
    f.PasswordSet: each(
        "how",
        {
            "link": "set their password through a link",
            "setup": "set their password as the first admin",
            "change": "changed their password",
            "rehash": "signed in, and their password was hashed again more strongly",
        },
        "{who} ….",
        "plain",
        "lock",
    ),
    f.TotpEnabled: Say("{who} added an authenticator app.", icon="lock"),
    f.TotpRemoved: Say("{who} removed the authenticator app of account {account}.", "warn", "lock"),
    f.RecoveryCodesRenewed: Say("{who} made new recovery codes.", icon="lock"),
    f.RecoveryCodeUsed: Say("{who} used a recovery code.", icon="lock"),
    f.PasskeyEnrolled: if_set(
        voucher=Say("{who} added a passkey, which another of theirs vouched for.", icon="lock"),
        otherwise=Say("{who} added a passkey, which no other vouched for.", "warn", "lock"),
    ),
    f.PasskeyRemoved: Say("{who} removed a passkey of account {account}.", "warn", "lock"),
    f.SessionsEnded: Say("{who} ended every session of account {account}.", icon="lock"),
    f.SignedOut: Say("{who} signed out.", "quiet", "person"),
    f.CredentialsAdopted: Say("{who} bound the existing credentials to the ledger.", icon="lock"),
    f.TotpRequirementSet: if_set(
        required=Say("{who} required two-step sign-in of every account.", icon="lock"),
        otherwise=Say("{who} made two-step sign-in optional.", "warn", "lock"),
    ),
    f.SignInSucceeded: By("method", {method: _signed_in(how) for method, how in _METHODS.items()}),
    f.SignInFailed: if_set(
        account=each("why", _FAULTS, "A sign-in to account {account} failed: ….", "warn", "cross"),
        otherwise=each("why", _FAULTS, "A sign-in to no known account failed: ….", "warn", "cross"),
    ),
    f.GroupCreated: Say("{who} added group {group}.", icon="person"),
    f.GroupDeleted: Say("{who} deleted group {group}, with its roles.", "warn", "person"),
    f.MemberAdded: Say("{who} put account {account} in group {group}.", icon="person"),
    f.MemberRemoved: Say("{who} took account {account} out of group {group}.", icon="person"),
    f.LastAdminKept: Say(
        "The identity provider no longer lists account {account} in group {group}. It stays "
        "there, as the last admin.",
        "warn",
        "alert",
    ),
    f.RoleGranted: _role("{who} gave … the {role} role on {agent}."),
    f.RoleRevoked: _role("{who} revoked the {role} role of … on {agent}."),
    f.TokenCreated: Say("{who} made an API token for account {account}.", icon="lock"),
    f.TokenRevoked: Say("{who} revoked an API token of account {account}.", icon="lock"),
}
