"""Tools that leave a sender behind on their first attempt. The test holds that sender."""

import os
import subprocess
import sys
import threading

import counterfoil as cf
from tests.support.target import ask, point

SUFFIX = os.environ["TEST_SUFFIX"]

# It forks twice and leaves its session, as a daemon does.
DAEMON = """
import os, sys
from tests.support.target import ask, point
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        point(sys.argv[1], "stray")
        ask("refund", order=sys.argv[1], amount=1, key=sys.argv[2])
"""


def make_tool(name, timeout):
    def pay(order: str, stray: str) -> dict:
        key = cf.current_call().key

        def send():
            point(order, "stray")
            ask("refund", order=order, amount=1, key=key)

        if cf.current_call().attempt > 1:
            return ask("refund", order=order, amount=1, key=key)
        if stray == "thread":
            threading.Thread(target=send, daemon=True).start()
        else:
            subprocess.run([sys.executable, "-c", DAEMON, order, key], check=True)
        if point(order, "tool") == "refuse":
            raise cf.NotExecuted("No answer.", retryable=True)
        raise TimeoutError

    def find(order):
        found = ask("find", order=order, key=cf.current_call().key)
        return cf.Found(found) if found else cf.Absent()

    tool = cf.tool(name=name + SUFFIX, timeout=timeout, settle=0.1)(pay)
    tool.readback(find)
    return tool


pay, pay_quickly = make_tool("pay", 120), make_tool("pay_quickly", 3)


@cf.agent(name="stray" + SUFFIX)
def stray(order: str, stray: str, quickly: bool = False) -> dict:
    return (pay_quickly if quickly else pay)(order, stray)
