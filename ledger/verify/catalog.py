"""Compares definitions, agents, schedules and webhooks with what the system chain says."""

from collections.abc import Iterator, Mapping
from uuid import UUID

from django.apps import apps

from ledger.format.system_state import SystemState
from ledger.models import Agent, Definition
from ledger.store import authorised


def differences(state: SystemState) -> Iterator[str]:
    """Call in a snapshot."""
    sound, stored = {}, set()
    for row in Definition.objects.order_by("name"):
        stored.add(row.version)
        if authorised.definition(row, state):
            sound[row.version] = row
        else:
            yield f"no event publishes the definition {row.version} of {row.name} as it is stored"
    for version in sorted(state.definitions - stored):
        yield f"the row of definition {version} is gone"
    for agent in Agent.objects.order_by("name"):
        if (definition := sound.get(agent.definition_id or "")) is None:
            continue
        declared = definition.document
        copies = (agent.name, agent.topics, agent.concurrency)
        own = (definition.name, declared.get("topics"), declared.get("concurrency"))
        if definition.kind != "agent" or copies not in (own, (definition.name, [], None)):
            yield f"the row of agent {agent.name} is not what its definition says"

    # These two models belong to packages above this one, which it may not import.
    schedules = apps.get_model("workers", "Schedule").objects.order_by("name")
    for schedule in schedules:
        if not authorised.schedule(schedule, state):
            yield f"the schedule {schedule.name} of {schedule.agent} is not what the events say"
    yield from _gone("schedule", state.schedules, {schedule.id for schedule in schedules})
    webhooks = apps.get_model("notifications", "Webhook").objects.order_by("name")
    for webhook in webhooks:
        if not authorised.webhook(webhook, state):
            yield f"the webhook {webhook.name} is not what the events say"
    yield from _gone("webhook", state.webhooks, {webhook.id for webhook in webhooks})


def _gone(kind: str, recorded: Mapping[UUID, object], stored: set[UUID]) -> Iterator[str]:
    return (f"the row of {kind} {id} is gone" for id in recorded if id not in stored)
