"""Finds the subprocesses that an attempt at a tool may have left running. It never signals one.

On Linux it reads /proc, and only after a failure. A process that was started since the attempt
began is the attempt's, unless it is known to be another's. That includes a daemon whose parent has
exited: it is then the child of a worker's child, which adopts orphans, or else of one of this
process's ancestors. Elsewhere an orphan cannot be traced, so after any subprocess we cannot know.
"""

import contextlib
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

if sys.platform != "win32":
    import resource

adopts_orphans = False

_CAN_TRACE = sys.platform == "linux" and Path("/proc/self/stat").exists()
_MOST_NOTED = 4096
_noted: "dict[int, tuple[Descendants | None, int]]" = {}
"""Who started each recent process, and when."""


@dataclass(frozen=True)
class _Process:
    pid: int
    parent: int
    session: int
    started: int
    has_exited: bool


def note(pid: int, owner: "Descendants | None") -> None:
    if owner:
        owner.started_one = True
    _noted.pop(pid, None)
    _noted[pid] = owner, _ticks()
    if len(_noted) > _MOST_NOTED:
        _noted.pop(next(iter(_noted.copy())), None)


class Descendants:
    """The subprocesses of one attempt. Create it when the attempt begins."""

    def __init__(self) -> None:
        self.started_one = False
        self._began, self._collected = _ticks(), _collected()

    def _is_known_to_have_forked(self) -> bool:
        # `os.system` and C libraries start processes unseen, but collecting one leaves a trace.
        return self.started_one or _collected() != self._collected

    def may_exist(self) -> bool:
        return self._is_known_to_have_forked() or (_CAN_TRACE and _has_children())

    def untraceable(self) -> bool:
        return not _CAN_TRACE and self._is_known_to_have_forked()

    def running(self) -> str | None:
        """Describe a subprocess that is still running, if there is one."""
        if not (_CAN_TRACE and self.may_exist()):
            return None
        table, own = _table(), os.getpid()
        new = [p for p in table.values() if p.started >= self._began and not p.has_exited]
        found = [p for p in new if p.parent == own and self._may_own(p)]
        if not adopts_orphans:
            found += [p for p in new if self._may_be_our_orphan(p, table)]
        return f"a subprocess (pid {found[0].pid})" if found else None

    def _may_own(self, child: _Process) -> bool:
        # A note that is older than the process was of an earlier one with the same pid.
        owner, noted_at = _noted.get(child.pid, (self, 0))
        if child.started <= noted_at:
            return owner is self
        # multiprocessing starts these two helpers on first use, and keeps them.
        command = _read(child.pid, "cmdline")
        helpers = ("resource_tracker", "forkserver")
        return not any(f"from multiprocessing.{name} import" in command for name in helpers)

    def _may_be_our_orphan(self, process: _Process, table: dict[int, _Process]) -> bool:
        ancestors, own = {1}, table[os.getpid()]
        ancestor = table.get(own.parent)
        while ancestor and ancestor.pid not in ancestors:
            ancestors.add(ancestor.pid)
            ancestor = table.get(ancestor.parent)
        # A descendant is in our session, or in one that is newer than the attempt.
        leader = table.get(process.session)
        is_elsewhere = process.session != own.session and leader and leader.started < self._began
        return (
            process.parent in ancestors
            and process.pid != own.pid
            and not is_elsewhere
            and _read(process.pid, "cgroup") == _read(own.pid, "cgroup")
        )


def _ticks() -> int:
    """The time, as /proc gives a process's start."""
    if sys.platform != "linux":
        return 0
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK") // 10**9


def _collected() -> int:
    """A number that grows whenever this process collects a child that has exited."""
    if sys.platform == "win32":
        return 0
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _table() -> dict[int, _Process]:
    table = {}
    for entry in os.scandir("/proc"):
        # The fields after the command's name, which may itself have spaces. See proc_pid_stat(5).
        stat = _read(entry.name, "stat") if entry.name.isdigit() else ""
        if fields := stat.rpartition(")")[2].split():
            pid, parent, session, started = map(int, (entry.name, fields[1], fields[3], fields[19]))
            # A process whose first thread has exited shows as a zombie while its others run.
            has_exited = fields[0] in "ZX" and int(fields[17]) <= 1
            table[pid] = _Process(pid, parent, session, started, has_exited)
    return table


def _read(pid: int | str, name: str) -> str:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""
