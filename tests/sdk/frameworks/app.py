"""Every test agent, for a worker. Run as a program, it forks a process for each remote task."""

import asyncio
import gc
import inspect
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import counterfoil as cf
from tests.sdk.frameworks import (
    by_hand,
    chats,
    with_autogen,
    with_langchain,
    with_openai_agents,
    with_pydantic_ai,
)
from tests.support.target import point
from tests.system.manual.pages import blocks

RUNS = {
    f"{module.__name__.partition('.with_')[2]}.{name}": function
    for module in (with_autogen, with_langchain, with_openai_agents, with_pydantic_ai)
    for name, function in vars(module).items()
    if name.startswith(("run", "with_"))
}
RUNS |= {"by_hand.run": by_hand.run}
RUNS |= chats.RUNS
for name, function in RUNS.items():
    cf.agent(name=name)(function)


def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost", None):
        point("elsewhere", str(arguments[0]))
        raise OSError("These tests talk only to their own servers.")


def documented(page):
    """The first example on a page of the manual."""
    code = blocks(page)[0].replace('key="', f'key="{page}')  # All four refund the same order.
    with_openai_agents.agents.set_default_openai_api("chat_completions")  # All that is scripted.
    exec(code, names := {"__name__": "example"})
    return names["support"].function.function


def enter(url, token, run, key, said, wait):
    function = RUNS.get(run) or documented(run)
    task = cf.Client(url, token).task("frameworks", key=key, wait=wait)

    async def enter_async():
        async with task:
            task.result = await function(said)

    try:
        if inspect.iscoroutinefunction(function):
            asyncio.run(enter_async())
        else:
            with task:
                task.result = function(said)
    except BaseException as error:
        if not isinstance(error, cf.Pending):
            traceback.print_exc()
        return type(error).__name__
    return "completed"


def serve():
    """The libraries are slow to import, so that is done once."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if os.fork() == 0:
            given = json.loads(line)
            try:
                Path(given.pop("report")).write_text(enter(**given))
            finally:
                os._exit(0)


sys.addaudithook(stay_on_loopback)
if "TEST_CHAT_MODEL" in os.environ:
    chats.warm_up()
gc.freeze()
if __name__ == "__main__":
    serve()
