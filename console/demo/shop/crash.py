"""Kills the worker that made a request, and never any other process.

The caller is found by asking the kernel who holds the other end of the connection, and is looked
for only among the children of our own launcher's worker. Nothing in a request can name a victim.
"""

import contextlib

import psutil


def kill_caller(caller: tuple[str, int], shop: tuple[str, int]) -> bool:
    """Return whether the caller was one of those children."""
    for child in _worker_children():
        with contextlib.suppress(psutil.Error):
            if any((c.laddr, c.raddr) == (caller, shop) for c in child.net_connections("tcp4")):
                child.kill()  # psutil refuses if the pid has passed to another process.
                return True
    return False


def _worker_children() -> list[psutil.Process]:
    launcher = psutil.Process().parent()
    for part in launcher.children() if launcher else []:
        with contextlib.suppress(psutil.Error):
            command = part.cmdline()
            is_gateway = any(word.startswith("--mcp=") for word in command)
            if command[1:5] == ["-P", "-m", "console", "worker"] and not is_gateway:
                return part.children()
    return []
