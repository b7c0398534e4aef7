"""The seeded mix of work."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.chaos.terms import MCP_TOOLS, NEGLECTED

AGENTS = {
    "in_turn": 52,
    "side_by_side": 9,
    "gathered": 7,
    "parent": 7,
    "patient": 5,
    "remote": 7,
    "mcp": 8,
    "twins": 4,
    NEGLECTED: 1,
}
TOOLS = {
    "plain": 25,
    "readback": 27,
    "idempotent": 27,
    "undoable": 8,
    "gated": 4,
    "gated_readback": 4,
    "gated_idempotent": 3,
    "gated_twice": 2,
}
MOST_NEGLECTED = 10


@dataclass(frozen=True)
class Order:
    name: str
    agent: str
    lines: list[tuple[str, str]]
    operation: str | None = None
    """What an operator does to its task, wherever that has got to by then."""
    after: float = 0

    @property
    def tasks(self) -> int:
        if self.agent == "mcp":
            return len(self.lines)
        return 1 + (len(self.lines) if self.agent == "parent" else 0)

    @property
    def is_neglected(self) -> bool:
        return self.lines[0][1].endswith(NEGLECTED)


def orders(seed: int) -> Iterator[Order]:
    """They never run out. Each sort comes up once before chance takes over."""
    chance, neglected = random.Random(f"orders {seed}"), 0
    drawn = (pick(chance, AGENTS) for _ in itertools.count())
    for number, agent in enumerate(itertools.chain(AGENTS, [NEGLECTED], drawn), 1):
        name = f"order-{number}"
        if agent == "twins":
            for twin in "ab":  # Two tasks race to pay one line, under its business key.
                yield Order(name + twin, "in_turn", [("keyed", f"{name}/1")])
        elif agent == "mcp":
            tools = chance.choices(MCP_TOOLS, (2, 2, 1), k=chance.choice((1, 2, 3)))
            yield Order(name, agent, [(tool, f"{name}/{n + 1}") for n, tool in enumerate(tools)])
        elif agent != NEGLECTED:
            count = chance.choice((1, 1, 2, 3) if agent in ("in_turn", "remote") else (2, 2, 3))
            lines = [(pick(chance, TOOLS), f"{name}/{n + 1}") for n in range(count)]
            meddle = agent != "remote" and chance.random() < 0.06
            operation = chance.choice(("kill", "cancel", "pause")) if meddle else None
            yield Order(name, agent, lines, operation, chance.uniform(0, 1.5))
        elif (neglected := neglected + 1) <= MOST_NEGLECTED:
            tool = "gated" if neglected % 2 else "unanswered"
            yield Order(name, "in_turn", [(tool, f"{name}/{NEGLECTED}")])


def pick(chance: random.Random, weights: dict[str, int]) -> str:
    return chance.choices(list(weights), list(weights.values()))[0]
