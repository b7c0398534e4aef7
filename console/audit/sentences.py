"""The ledger's own integrity, and who took or saw it."""

from approvals.stops.restores import SIGNS
from console.timeline.grammar import Say, Sentences, each, either
from ledger.format import facts as f
from ledger.sealing.alarms import SUMMARIES

_ERASURES: dict[str | None, str] = {
    "retention": "their retention had ended",
    "request": "it was asked for",
    "inherited": "they came from a task that was erased",
}

SENTENCES: Sentences = {
    f.LogHeartbeat: Say("The log marked the hour.", "quiet", "clock"),
    f.SigningKeyRotated: Say("A new key took over the signing of checkpoints.", icon="lock"),
    f.EncryptionKeyRotated: Say("{who} made {key} the key for new payloads.", icon="lock"),
    f.LogRestored: Say("{who} accepted a backup of {kept} sealed events.", "warn", "alert"),
    f.DatabaseIdentified: Say("The ledger noted which database it is in.", "quiet"),
    f.RestoreNoticed: each("sign", SIGNS, "Calls may have been forgotten: ….", "warn", "alert"),
    f.RestoreClosed: Say("{who} closed the restore, so calls are sent as usual.", icon="check"),
    f.AlarmRaised: each("cause", SUMMARIES, "An integrity alarm was raised: ….", "bad", "alert"),
    f.AlarmClosed: Say("{who} closed an integrity alarm.", icon="check"),
    f.VerificationFinished: either(
        "findings",
        Say("A check of the ledger found damage. Findings: {findings}.", "bad", "alert"),
        Say("A check found all {events} events intact.", "good", "check"),
    ),
    f.TablesRebuilt: Say("{who} rebuilt the query tables. Chains repaired: {repaired}."),
    f.ExportRequested: Say("{who} asked for export {export}.", icon="send"),
    f.ExportFinished: Say("Export {export} was written.", "quiet"),
    f.ExportDownloaded: Say("{who} downloaded {file} of export {export}.", icon="send"),
    f.PayloadsOpened: Say(
        "{who} was shown the payloads of {opened}, for the first time that day.", "quiet", "search"
    ),
    f.PartsErased: each("why", _ERASURES, "{who} erased payloads, since ….", "warn", "dash"),
    f.ErasureRequested: either(
        "task",
        Say("{who} had task {task} erased. Payloads: {erased}.", "warn", "dash"),
        Say("{who} had a data subject's tasks erased. Payloads: {erased}.", "warn", "dash"),
    ),
    f.RetentionSet: either(
        "days",
        Say("{who} set the retention of {agent}. Days: {days}.", icon="clock"),
        Say("{who} set {agent} to keep its payloads for ever.", icon="clock"),
    ),
    f.HoldPlaced: either(
        "task",
        Say("{who} placed a legal hold on task {task}.", icon="lock"),
        either(
            "agent",
            Say("{who} placed a legal hold on {agent}.", icon="lock"),
            Say("{who} placed a legal hold on a data subject.", icon="lock"),
        ),
    ),
    f.HoldReleased: Say("{who} released legal hold {hold}."),
}
