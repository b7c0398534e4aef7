"""Timeline sentences for the ledger's integrity, its exports and who read it."""

from approvals.stops.restores import SIGNS
from console.timeline.sentences import Say, Sentences, each, if_set
from ledger.format import facts as f
from ledger.sealing.alarms import SUMMARIES

SENTENCES: Sentences = {
    f.LogHeartbeat: Say("The log marked the hour.", "quiet", "clock"),
    f.SigningKeyRotated: Say("A new key took over the signing of checkpoints.", icon="lock"),
    f.EncryptionKeyRotated: Say("{who} made {key} the key for new payloads.", icon="lock"),
    f.LogRestored: Say("{who} accepted a backup of {kept} sealed event(s).", "warn", "alert"),
    f.DatabaseIdentified: Say("The ledger noted which database it is in.", "quiet"),
    f.RestoreNoticed: each("sign", SIGNS, "Calls may have been forgotten: ….", "warn", "alert"),
    f.RestoreClosed: Say("{who} closed the restore, so calls are sent as usual.", icon="check"),
    f.AlarmRaised: each("cause", SUMMARIES, "An integrity alarm was raised: ….", "bad", "alert"),
    f.AlarmClosed: Say("{who} closed an integrity alarm.", icon="check"),
    f.VerificationFinished: if_set(
        findings=Say("A check of the ledger found damage. Findings: {findings}.", "bad", "alert"),
        otherwise=Say("A check of {events} event(s) found no damage.", "good", "check"),
    ),
    f.TablesRebuilt: Say("{who} rebuilt the query tables. Chains repaired: {repaired}."),
    f.ExportRequested: Say("{who} asked for export {export}.", icon="send"),
    f.ExportFinished: Say("Export {export} was written.", "quiet"),
    f.ExportDownloaded: Say("{who} downloaded {file} of export {export}.", icon="send"),
    f.PayloadsOpened: Say(
        "{who} was shown the payloads of {opened}, for the first time that day.", "quiet", "search"
    ),
}
