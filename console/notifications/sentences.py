"""Timeline sentences for webhooks and mail."""

from console.timeline.sentences import Say, Sentences, if_set
from ledger.format import facts as f

SENTENCES: Sentences = {
    f.WebhookAdded: if_set(
        summaries=Say("{who} added webhook {webhook}, which gets calls' summaries.", icon="send"),
        otherwise=Say("{who} added webhook {webhook}.", icon="send"),
    ),
    f.WebhookChanged: if_set(
        summaries=Say("{who} changed webhook {webhook}, which gets calls' summaries.", icon="pen"),
        otherwise=Say("{who} changed webhook {webhook}.", icon="pen"),
    ),
    f.MailChanged: if_set(
        summaries=Say("{who} set mail to include calls' summaries.", icon="pen"),
        otherwise=Say("{who} set mail to leave out calls' summaries.", icon="pen"),
    ),
    f.WebhookRekeyed: Say("{who} gave webhook {webhook} a new secret.", icon="lock"),
    f.WebhookRemoved: Say("{who} removed webhook {webhook}.", icon="dash"),
}
