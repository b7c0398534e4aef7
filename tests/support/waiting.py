import os
import shutil
import socket
import time
from uuid import uuid4

import pytest

PATIENCE = 60


def until(condition, what="a condition", seconds=PATIENCE):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited {seconds} s for {what() if callable(what) else what}.")
        time.sleep(0.05)
    return value


def unique(prefix):
    return f"{prefix}_{uuid4().hex[:8]}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(*names):
    """The first of these on PATH. Without one the test is skipped, except in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    return lacking(f"{names[0]} is not installed")


def lacking(reason):
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
