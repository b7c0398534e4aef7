"""Makes each use of an OpenAI Agents session in an agent's code a turn. See `_conversations`.

A session can only be appended to, so a save that a crash cut short cannot simply be made again.
The turn records how the session ended when it began, and saves only what has not come after that.
"""

import contextlib
import copy
import functools
import inspect
import json
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from typing import Any

from agents.memory import Session, SessionABC

from counterfoil._runtime.context import Branch, hashed_name
from counterfoil._variables import setting
from counterfoil.frameworks import _runs
from counterfoil.frameworks._conversations import ConversationTurn, Json
from counterfoil.frameworks._patches import for_subclasses, wraps_method

_ALL = 2**31 - 1
"""A limit that overrides the session's own. The SDK uses the same one."""
_METHODS = ("get_items", "add_items", "pop_item", "clear_session")
_SHORTCUTS = ("_get_compaction_snapshot", "_atomic_replace_items")
"""Compaction would write through these. If they return None, it uses the four methods."""

_turns: ContextVar[tuple["_SessionTurn", ...]] = ContextVar("counterfoil_sessions", default=())
_is_storing: ContextVar[bool] = ContextVar("counterfoil_is_storing", default=False)


class _SessionTurn:
    """Has the methods of a session, and shows it as it will be once the turn is saved."""

    def __init__(self, branch: Branch, session: Any, input: Any, *, writes: bool) -> None:
        inner = session
        while hasattr(inner, "underlying_session"):
            inner = inner.underlying_session
        self.session, self._input, self._writes = session, input, writes
        kinds = set(type(inner).__mro__) - {Session, SessionABC}
        self._is_custom = not any(kind.__module__.startswith("agents.") for kind in kinds)
        try:
            id = inner.session_id
        except (ValueError, AttributeError):  # OpenAI has yet to create it, so nobody shares it.
            id = None
        is_private = id is None or getattr(inner, "_is_memory_db", False)
        self._turn = ConversationTurn(
            branch, "openai_agents", id, writes=writes, in_memory=is_private
        )
        self._options: Json = {}
        """The run's context, for a session whose methods take it."""
        self._added: list[Json] = []
        self._popped, self._is_cleared = 0, False
        self._start: Json | None = None
        self.is_open = True

    async def begin(self) -> None:
        self._is_old = self._turn.is_from_old_release()
        self._is_saved = self._turn.recall("saved") is not None
        if not self._is_saved:
            await self._turn.join(is_async=True)
        self._start = self._turn.recall("start")
        self._is_replay = self._is_old or self._start is not None

    async def _started(self) -> Json:
        """Record how the session ends. This waits for its first use, which brings its options."""
        if self._start is None:
            items = await self._stored("get_items", limit=_ALL)
            count = _before_input(items, self._input) if self._is_old else len(items)
            self._start = _ending(items[:count]) | {"own": len(items) - count}
            self._turn.record(self._start, "start")
        return self._start

    async def get_items(self, limit: int | None = None, **options: Any) -> list[Json]:
        self._options = options or self._options
        hidden = self._popped + ((await self._started())["own"] if self._writes else 0)
        limit = (
            getattr(getattr(self.session, "session_settings", None), "limit", None)
            if limit is None
            else limit
        )
        items: list[Json] = []
        if not self._is_cleared:
            wanted = limit and min(limit + hidden, _ALL)
            if (read := self._turn.recall("read", wanted)) is None:
                asked = {} if wanted is None else {"limit": wanted}
                read = {"items": await self._stored("get_items", **asked)}
                self._turn.record(read, "read", wanted)
            items = read["items"][: max(len(read["items"]) - hidden, 0)]
        items = items + self._added
        return items if limit is None or limit < 0 else items[max(len(items) - limit, 0) :]

    async def add_items(self, items: list[Json], **options: Any) -> None:
        self._options = options or self._options
        await self._started()
        self._added += copy.deepcopy(items)

    async def pop_item(self, **options: Any) -> Json | None:
        if self._added:
            return self._added.pop()
        last = await self.get_items(1, **options)
        self._popped += len(last)
        return last[0] if last else None

    async def clear_session(self, **options: Any) -> None:
        self._options = options or self._options
        self._added, self._popped = [], 0
        self._is_cleared = (await self._started())["count"] > 0

    async def end(self, error: BaseException | None) -> None:
        self.is_open, turn = False, self._turn
        if turn.is_unfinished(error):
            return
        start = self._start if self._added or self._popped or self._is_cleared else None
        is_due = start and turn.may_write and (not self._is_saved or await self._was_lost())
        if start and (is_due or turn.in_memory):
            await self._save(start)
        if not self._is_saved:
            turn.record({}, "saved")
        turn.leave()

    async def _was_lost(self) -> bool:
        """The application's own class may keep its items in memory, and then starts afresh."""
        if not (self._is_custom and self._start):
            return False
        return _ending(await self._stored("get_items", limit=_ALL)).items() <= self._start.items()

    async def _save(self, start: Json) -> None:
        added, count = self._added, start["count"]
        if self._is_replay or self._popped or self._is_cleared:
            items = await self._stored("get_items", limit=_ALL)
            is_intact = _ending(items[:count]).items() <= start.items()
            if self._is_cleared and is_intact:
                added = added + items[count:]  # Keep what others have added meanwhile.
                await self._stored("clear_session")
            elif self._popped and len(items) <= count:
                for _ in range(len(items) - count + self._popped):
                    await self._stored("pop_item")
            else:
                added = _not_among(added, _since(items, start, is_intact))
        if added:
            await self._stored("add_items", added)

    async def _stored(self, name: str, *args: Any, **options: Any) -> Any:
        with setting(_is_storing, True):
            method = getattr(self.session, name)
            return await self._turn.use_store(method, *args, **self._options | options)


def _key(item: Json) -> str:
    """Identify an item by what every store keeps of it."""
    content = item.get("content")
    if isinstance(content, list):
        content = "".join(str(part.get("text", part)) for part in content)
    known = [item.get("type", "message"), item.get("role"), item.get("call_id"), content]
    return hashed_name(json.dumps(known if any(known[1:]) else item, sort_keys=True, default=str))


def _ending(items: list[Json]) -> Json:
    return {"count": len(items), "last": _key(items[-1]) if items else None}


def _since(items: list[Json], start: Json, is_intact: bool) -> list[Json]:
    """The items that came after the turn began. A session may have dropped its oldest ones."""
    if is_intact:
        return items[start["count"] :]
    ends = [n for n, item in enumerate(items[: start["count"]], 1) if _key(item) == start["last"]]
    return items[max(ends, default=0) :]


def _not_among(added: list[Json], stored: list[Json]) -> list[Json]:
    """Leave out the start of the turn, as far as earlier tries have saved it."""
    saved, follows = 0, True
    for item in stored:
        # Another turn may say the same words, but it has no call with the same id.
        may_be_ours = follows or saved == 0 or "call_id" in item
        follows = may_be_ours and saved < len(added) and _key(item) == _key(added[saved])
        saved += follows
    return added[saved:]


def _before_input(items: list[Json], input: Any) -> int:
    """How many items there were before Counterfoil 0.1 added the turn with this input."""
    given = [{"role": "user", "content": input}] if isinstance(input, str) else input
    keys = list(map(_key, items))
    if not (isinstance(given, list) and given and (first := _key(given[0])) in keys):
        return len(items)
    return len(keys) - 1 - keys[::-1].index(first)


def _compacts(session: Any) -> bool:
    """Such a session calls a model, which must be recorded. So the one under it has the turn."""
    return hasattr(session, "run_compaction") and hasattr(session, "underlying_session")


@contextlib.asynccontextmanager
async def turn(session: Any, input: Any = None) -> AsyncIterator[None]:
    """Treat a run with this session as one turn."""
    while _compacts(session):
        session = session.underlying_session
    if session is None or (branch := _runs.agent_code()) is None or _open_turn(session):
        yield
        return
    for kind in type(session).__mro__:  # A session need not inherit from the SDK's class.
        _watch(kind)
    opened = _SessionTurn(branch, session, input, writes=True)
    await opened.begin()
    error = None
    try:
        with setting(_turns, (opened, *_turns.get())):
            yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        await opened.end(error)


def _open_turn(session: Any) -> _SessionTurn | None:
    return next((t for t in _turns.get() if t.session is session and t.is_open), None)


async def _intercept(
    name: str, method: Callable[..., Any], session: Any, *args: Any, **options: Any
) -> Any:
    if (branch := _runs.agent_code()) is None or _is_storing.get() or _compacts(session):
        return await method(session, *args, **options)
    if name in _SHORTCUTS:
        return None
    if name == "get_items" and not _open_turn(session):  # Reading waits for no other task.
        return await _SessionTurn(branch, session, None, writes=False).get_items(*args, **options)
    async with turn(session):
        return await getattr(_open_turn(session), name)(*args, **options)


@functools.cache
def _watch(kind: Any) -> None:
    if kind in (SessionABC, Session):
        return
    is_windowed = vars(kind).get("_windowed_get_items") is vars(kind).get("get_items", False)
    for name in (*_METHODS, *_SHORTCUTS):
        if inspect.iscoroutinefunction(vars(kind).get(name)):
            wraps_method(kind, name)(functools.partial(_intercept, name))
    if is_windowed:  # The SDK tests whether these two are one function.
        kind._windowed_get_items = kind.get_items


for_subclasses(SessionABC, _watch)
