"""A call's one-line summary: the only payload that a notification carries, if an admin has asked.

It is read for each try and is never stored with a delivery, so an erasure or a change of the
setting also holds for messages that are still waiting.
"""

from console.notifications.kinds import Notice
from counterfoil import codec
from ledger.access.actors import Actor, May
from ledger.format import facts as f
from ledger.models import Intent, Task
from ledger.store import reading, system_chain, writer
from ledger.viewing import openings


def are_in_mail() -> bool:
    return system_chain.current().mail_summaries


def set_in_mail(actor: Actor, summaries: bool) -> None:
    actor.require(May.ADMINISTER)
    if summaries != are_in_mail():
        writer.record(actor.id, f.MailChanged(summaries=summaries))


def for_mail(notice: Notice, reader: Actor) -> str | None:
    """The summary, if this person may read it. Mailing it is recorded as showing it to them."""
    if not (are_in_mail() and notice.task and notice.agent and reader.may(May.READ, notice.agent)):
        return None
    if summary := of(notice):
        openings.record(reader, [Task(id=notice.task, agent=notice.agent)])
    return summary


def of(notice: Notice) -> str | None:
    """It is found through the events. An altered row could name any other payload, or agent."""
    # An event that is lost may be the one that turned summaries off.
    if notice.task is None or notice.intent is None or system_chain.current().lost:
        return None
    since = Intent.objects.filter(id=notice.intent).values_list("seq", flat=True).first() or 1
    created = reading.events_of(notice.task, [f.IntentCreated.TYPE], since, until=since)
    commitment = None
    for event in created + reading.events_of(notice.task, [f.IntentRevised.TYPE], since):
        is_this_call = getattr(event.facts, "intent", None) == notice.intent
        if is_this_call and event.header.agent == notice.agent:
            commitment = event.facts.parts.get("summary")
    if commitment is None:
        return None
    stored = reading.values([(notice.task, commitment)]).get(commitment)
    return str(codec.plain(stored)) if stored else None
