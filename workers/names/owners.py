"""Who owns each name, folded from the system chain so that no untagged row can change it."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from ledger.apps import connected
from ledger.format import facts as f
from ledger.format.state import IntentState
from ledger.store import guards, reading
from ledger.store.draft import Draft
from ledger.store.queries.catalog import latest_assignment_tag


@dataclass(eq=False)
class Owner:
    """The team that has a name."""

    key_space: str
    """The text that its business keys are hashed with. For a name's first owner, the name."""
    agents: set[str] = field(default_factory=set)
    presumed: set[str] = field(default_factory=set)
    """Agents that had the tool before owners were recorded. They may be of several teams."""
    marks: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    defined_with: set[str] = field(default_factory=set)
    """The tools that were defined with this one from the start, and so are not its old names."""
    same_as: set[str] = field(default_factory=set)
    """The key spaces of the other names that an admin says this tool has had."""

    def has(self, agent: str) -> bool:
        return agent in self.agents or agent in self.presumed


class Owners:
    def __init__(self) -> None:
        self.of_agents: dict[str, Owner] = {}
        self.released: dict[str, set[str]] = {}
        """Each agent whose name an admin has released, with the marks of its earlier owners."""
        self.terms: dict[str, list[tuple[datetime, Owner]]] = {}
        """For each tool, its owners with the time each took the name, the present owner last."""
        self._known_pairs: set[frozenset[str]] = set()
        """Pairs of names that an admin has declared to be one tool, or to be two."""
        self._renames: defaultdict[str, set[str]] = defaultdict(set)

    def of_tool(self, tool: str) -> Owner | None:
        return self.terms[tool][-1][1] if tool in self.terms else None

    def all_of(self, tool: str) -> list[Owner]:
        """The tool's owners, the latest first."""
        return [owner for _, owner in reversed(self.terms.get(tool, []))]

    def for_agent(self, tool: str, agent: str) -> Owner | None:
        """The owner whose tool this agent means by the name, even if it has since lost the name."""
        return next((owner for owner in self.all_of(tool) if owner.has(agent)), None)

    def is_own(self, effect: IntentState, agent: str) -> bool:
        """Whether the tool that had this effect is the one that the agent knows by that name."""
        if not (terms := self.terms.get(effect.tool)):
            return True
        # Only the current owner can make a call, so its time tells whose it was.
        maker = [terms[0][1], *(owner for since, owner in terms if since <= effect.created_at)][-1]
        return maker is self.for_agent(effect.tool, agent)

    def missing_from(self, tool: str, defined: Collection[str]) -> Iterator[Owner]:
        """The tools that could be this one under an old name, given all that its code defines."""
        own = self.of_tool(tool)
        for other in self.terms.keys() - {tool, *defined, *(own.defined_with if own else ())}:
            if frozenset([tool, other]) not in self._known_pairs:
                yield from (owner for owner in self.all_of(other) if tool not in owner.defined_with)

    def note(self, facts: f.NameAssigned, at: datetime) -> None:
        name = facts.name
        if facts.how in ("released", "removed"):
            earlier = self.of_agents.pop(name, None)
            self.released.setdefault(name, set()).update(earlier.marks if earlier else ())
        elif facts.how in ("renamed", "separated"):
            self._relate(name, facts.others[0], same=facts.how == "renamed")
        else:
            owner = self._owner_after(facts, at)
            (owner.presumed if facts.how == "adopted" else owner.agents).update(facts.agents)
            owner.marks.update(facts.marks)
            owner.modules.update([facts.module] if facts.module else ())
            owner.defined_with.update(facts.others)

    def _owner_after(self, facts: f.NameAssigned, at: datetime) -> Owner:
        name = facts.name
        if facts.kind == "agent":
            return self.of_agents.setdefault(name, Owner(name))
        if (owner := self.of_tool(name)) is None:
            owner = Owner(name, same_as=self._renames.pop(name, set()))
            self.terms[name] = [(at, owner)]
        elif facts.how == "handed_over":
            # A team that gets a name back gets its keys back too.
            earlier = self.for_agent(name, facts.agents[0])
            is_back = earlier is not None and earlier is not owner
            owner = earlier if earlier and is_back else Owner(f"{name}#{len(self.terms[name])}")
            self.terms[name].append((at, owner))
        return owner

    def _relate(self, new: str, old: str, *, same: bool) -> None:
        """Record a rename in both directions, since a deploy may be rolled back."""
        self._known_pairs.add(frozenset([new, old]))
        for name, other in ((new, old), (old, new)):
            owner, theirs = self.of_tool(name), self.of_tool(other)
            spaces = owner.same_as if owner else self._renames[name]
            space = theirs.key_space if theirs else other
            if same:
                spaces.update({space, *(theirs.same_as if theirs and other == old else ())})
            else:
                spaces.discard(space)


def current() -> Owners:
    """The owners now. Threads share the result, so do not change it."""
    return _as_of(latest_assignment_tag())


def for_decision(draft: Draft) -> Owners:
    """Return the owners, and let the draft commit only if they have not changed since."""
    return _at_version(guards.rely_on(draft, guards.OWNERS))


@functools.lru_cache(maxsize=1)
def _at_version(version: int) -> Owners:
    """These may be newer than that version, in which case the draft will not commit."""
    return current()


def _forget(**_: object) -> None:
    """A new connection may be to a restored database, where the same version means other owners."""
    _at_version.cache_clear()


connected.connect(_forget)


@functools.lru_cache(maxsize=1)
def _as_of(latest_tag: bytes) -> Owners:
    owners = Owners()
    # One damaged event must not halt every call. `verify` names it.
    for event in reading.system_events([f.NameAssigned.TYPE], skip_damaged=True):
        assert isinstance(event.facts, f.NameAssigned)
        owners.note(event.facts, event.header.at)
    return owners


def key_spaces() -> set[str]:
    return {owner.key_space for terms in current().terms.values() for _, owner in terms}
