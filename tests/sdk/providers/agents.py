"""Agents that call a provider on loopback, for a worker or a remote task."""

import threading

import openai

import counterfoil as cf
from tests.sdk.providers import clients


@cf.model(name="services_ask", retry=cf.Retry(5, delay=0.01))
def ask(client: str, url: str):
    return getattr(clients, client)(url)


@cf.step(name="services_fetch", retry=cf.Retry(5, delay=0.01))
def fetch(client: str, url: str):
    return getattr(clients, client)(url)


@cf.agent(name="services_asker")
def asker(client: str, url: str) -> str:
    try:
        (fetch if client.startswith("with_") else ask)(client, url)
    except cf.StepFailed as error:
        return error.type
    return "answered"


@cf.model(name="services_scripted")
def scripted(kind: str, turn: int):
    counted = {"usage": {"input_tokens": 9, "output_tokens": 1}}
    if kind == "unstorable":
        return counted | {"model": "gpt-4o", "lock": threading.Lock()}
    return counted if kind == "unpriced" else f"Turn {turn}."


def talk(kind: str) -> int:
    for turn in range(3):
        try:
            scripted(kind, turn)
        except cf.ResultNotStored:
            continue
    return 3


BUDGETS = {
    "default": cf.Budget(calls=50),
    "cost": cf.Budget(cost=5),
    "tokens": cf.Budget(tokens=99),
}
TALKERS = {
    name: cf.agent(name=f"services_{name}", budget=budget)(talk) for name, budget in BUDGETS.items()
}


@cf.agent(name="services_parent", budget=cf.Budget(cost=5))
def parent(kind: str) -> int:
    return cf.join(cf.spawn(TALKERS["default"], kind=kind))


OPENAI_ERRORS = {
    "refusals": openai.BadRequestError,
    "retryable": openai.RateLimitError,
    "retry": cf.Retry(3, delay=0.01),
}
SENDERS = {
    "plain": cf.tool(name="services_send", **OPENAI_ERRORS)(clients.chat),
    "idempotent": cf.tool(name="services_resend", idempotent=True, **OPENAI_ERRORS)(clients.chat),
    "step": cf.step(
        name="services_look",
        refusals=openai.InternalServerError,
        retryable=lambda error: error.status_code == 404,
        retry=cf.Retry(3, delay=0.01),
    )(clients.chat),
}


@cf.agent(name="services_sender")
def sender(kind: str, url: str, then_wait: bool = False) -> list[str]:
    try:
        SENDERS[kind](url)
    except (cf.NotExecuted, cf.StepFailed) as error:
        said = [type(error).__name__, error.type, str(error)]
        if then_wait:
            echo(said)  # A replay that gave another error would differ here.
            cf.sleep(1.1)
        return said
    return ["sent"]


@cf.step(name="services_echo")
def echo(said: list[str]) -> list[str]:
    return said
