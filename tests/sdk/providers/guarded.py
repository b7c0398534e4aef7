"""Asks a provider twice through a guarded framework, each time as a remote task.

It is a program of its own, since importing a guard patches its framework for the whole process.
"""

import asyncio
import contextlib
import sys

import counterfoil as cf

OPTIONS = {"price": cf.Price(input=3, output=15), "retry": cf.Retry(5, delay=0.01)}


def client(url):
    import openai

    return openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0)


def langchain(url):
    from langchain_openai import ChatOpenAI

    from counterfoil.frameworks.langchain import Guard

    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none", max_retries=0)
    guarded = Guard(**OPTIONS).model(model)
    return lambda: guarded.invoke("Hello")


def openai_agents(url):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled

    from counterfoil.frameworks.openai_agents import Guard

    set_tracing_disabled(True)
    agent = Agent("a", model=OpenAIChatCompletionsModel("gpt-4o", client(url)))
    guarded = Guard(**OPTIONS).agent(agent)
    return lambda: asyncio.run(Runner.run(guarded, "Hello"))


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from counterfoil.frameworks.pydantic_ai import Guard

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=client(url)))
    agent = Agent(model, capabilities=[Guard(**OPTIONS).capability()])
    return lambda: asyncio.run(agent.run("Hello"))


def autogen(url):
    from autogen_core.models import UserMessage
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    from counterfoil.frameworks.autogen import Guard

    model = OpenAIChatCompletionClient(model="gpt-4o", base_url=url, api_key="none", max_retries=0)
    guarded = Guard(**OPTIONS).model(model)
    return lambda: asyncio.run(guarded.create([UserMessage(content="Hello", source="user")]))


if __name__ == "__main__":
    framework, provider, server, token, agent, *keys = sys.argv[1:]
    for key in keys:
        ask = globals()[framework](provider)
        with contextlib.suppress(cf.StepFailed), cf.Client(server, token).task(agent, key=key):
            ask()
