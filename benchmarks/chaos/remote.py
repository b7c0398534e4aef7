"""A user's own process. It runs as remote tasks the orders that the campaign hands it."""

import os
import sys
import threading
import time

import counterfoil as cf
from benchmarks.chaos import agents


def finish(client: cf.Client, order: str, lines: agents.Lines) -> None:
    while True:
        try:
            with client.task("remote", key=order) as task:
                task.result = agents.in_turn(lines)
        except (cf.LeaseLost, cf.Unreachable, cf.Blocked):
            time.sleep(0.5)
        else:
            agents.target.post("/finished", json={"order": order, "task": task.id})
            return


def main() -> None:
    client = cf.Client(os.environ["CHAOS_URL"], os.environ["CHAOS_TOKEN"])
    print("The remote process is running.", file=sys.stderr)
    while True:
        for job in agents.target.post("/jobs", json={"pid": os.getpid()}).json():
            threading.Thread(target=finish, args=[client, *job], daemon=True).start()
        time.sleep(0.25)


if __name__ == "__main__":
    main()
