"""Timeline sentences for webhooks."""

from console.timeline.sentences import Say, Sentences
from ledger.format import facts as f

SENTENCES: Sentences = {
    f.WebhookAdded: Say("{who} added webhook {webhook}.", icon="send"),
    f.WebhookChanged: Say("{who} changed webhook {webhook}.", icon="pen"),
    f.WebhookRekeyed: Say("{who} gave webhook {webhook} a new secret.", icon="lock"),
    f.WebhookRemoved: Say("{who} removed webhook {webhook}.", icon="dash"),
}
