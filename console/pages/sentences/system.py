"""The system chain."""

from console.pages.sentences.forms import Say, Sentences, either
from ledger.pure import facts as f

SENTENCES: Sentences = {
    f.LogCreated: Say("The ledger was created."),
    f.DefinitionPublished: Say("{who} published a version of {kind} {name}."),
    f.AccountCreated: Say("{who} added account {account}.", icon="person"),
    f.PasswordLinkIssued: Say("{who} issued a password link for account {account}."),
    f.RoleGranted: either(
        "agent",
        Say("{who} gave account {account} the {role} role on agent {agent}."),
        Say("{who} gave account {account} the {role} role on every agent."),
    ),
    f.TokenCreated: Say("{who} made an API token for account {account}."),
}
