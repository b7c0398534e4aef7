"""Runs the shop's agent in this process, as a remote task."""

import json
import signal
import sys

import counterfoil as cf
from tests.support.shop import shop


def main(order, tool, url, token, agent, **options):
    try:
        with cf.Client(url, token).task(agent, key=order, **options) as task:
            task.result = shop(order, tool)
    except (cf.Error, cf.Pending) as error:
        return {"raised": type(error).__name__}
    return task.result


# As at a terminal. Tests that run as a shell's background job pass on an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)
print(json.dumps(main(*sys.argv[1:3], **json.loads(sys.argv[3])), default=str))
