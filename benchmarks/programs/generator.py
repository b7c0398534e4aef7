"""Makes a program, and the operator's acts, from a seed and a number.

No outcome may depend on timing. So branches that run together never share a name, at most one of
them can fail, and a block under a deadline either takes no time on the ledger's clock or stalls.
"""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from benchmarks.programs import shapes as s
from benchmarks.programs import source
from benchmarks.programs.meaning import Meant, Model

MOST_ACTS = 7
TOOLS = {"pay": 9, "reserve": 6, "book": 3, "send": 2}


@dataclass(frozen=True)
class Case:
    number: int
    program: s.Program
    source: str
    acts: tuple[s.Act, ...]
    meant: tuple[Meant, ...]
    """What must be true after each act."""
    pause_in_wave: int | None
    die_at: int | None
    """The worker dies at this crossing: each call crosses to the target, and then back."""


def generate(seed: int, number: int) -> Case:
    chance = random.Random(f"program {seed} {number}")
    program = _Author(chance).program()
    model, acts, meant = Model(program), [], []
    act: s.Act | None = s.Act("start", ("first",))
    while act:
        model.apply(act)
        acts.append(act)
        meant.append(model.meant())
        act = _next_act(chance, model) if len(acts) < MOST_ACTS else None
    pause = chance.randrange(1, 8) if chance.random() < 0.15 else None
    # A verdict would give an unstorable result a value, and so change what the program does.
    dies = chance.random() < 0.08 and "unstorable result" not in program.features
    die_at = chance.randrange(1, 10) if dies else None
    return Case(number, program, source.write(program), tuple(acts), tuple(meant), pause, die_at)


def _next_act(chance: random.Random, model: Model) -> s.Act | None:
    """One of the acts that make sense as things stand, or None to leave them so."""
    program, tasks, mends = model.program, model.tasks, tuple(sorted(model.broken))
    options: list[tuple[float, s.Act | None]] = []
    waiting = tuple(label for label, task in tasks.items() if task.status == "waiting")
    if not waiting:
        options.append((1, None))
    elif len(waiting) > 1 and "twin" not in waiting:
        options.append((2, s.Act("proceed", waiting)))  # A fork races its source.
    cancelled = any(task.status == "cancelled" for task in tasks.values())
    may_multiply = len(tasks) < 3 and not (program.compensates or cancelled or "twin" in tasks)
    for label, task in tasks.items():
        if task.status == "waiting":
            options += [(1, s.Act("proceed", (label,))), (2, s.Act("cancel", (label,)))]
        if task.status == "failed" and not task.forked:
            refusable = model.may_refuse_retry(label)
            weight = 8 if mends else 1
            options.append((weight, s.Act("retry", (label,), mends, may_be_refused=refusable)))
            children = sorted(task.blame & task.child_blame.keys())
            if children and len(tasks) == 1 and not program.compensates:
                act = s.Act("retry_child", (label, children[0]), mends)
                options.append((weight * 0.7, act))
        in_child = task.status == "waiting" and "decision in a child" in program.features
        if may_multiply and not in_child:
            labels = (label, f"fork{len(tasks)}")
            weight = {"waiting": 1.5, "failed": 0.6}.get(task.status, 0.1) / len(tasks) ** 2
            # Once something is mended, a fork's path would depend on which errors it inherits.
            point = 0 if model.mended else round(chance.random(), 2)
            options.append((weight, s.Act("fork", labels, point=point)))
            if task.status == "failed":
                options.append((weight, s.Act("fork", labels, mends)))
    if may_multiply and len(tasks) == 1 and any(e.function == "book" for e in model.effects):
        options.append((2 if waiting else 0.2, s.Act("start", ("twin",))))
    return chance.choices([act for _, act in options], [weight for weight, _ in options])[0]


@dataclass(frozen=True)
class _Place:
    """What may be written at some place in a program."""

    depth: int = 0
    may_fail: bool = True
    in_line: bool = True
    """Nothing else of the program runs at the same time, and it is in no loop."""
    in_child: bool = False
    in_failing_child: bool = False
    items: str = ""
    seen: list[s.Call] = field(default_factory=list)
    """Earlier calls whose results the code has here, so that to repeat one is to mean it."""

    def inner(self, **changes: object) -> "_Place":
        return replace(self, depth=self.depth + 1, **changes)


class _Author:
    def __init__(self, chance: random.Random) -> None:
        self._chance, self._numbers = chance, itertools.count(1)
        self._is_async, self._compensates = chance.random() < 0.6, chance.random() < 0.15
        self._wants_decision = chance.random() < 0.45
        self._down: set[str] = set()
        self._rejected: set[str] = set()
        self._ignored: set[str] = set()
        self._early_signals: list[str] = []
        self._put_off: list[s.Statement] = []
        self._features = {"async" if self._is_async else "sync"}

    def program(self) -> s.Program:
        place = _Place()
        bodies = [self._block(place, self._chance.choice((1, 2, 2, 3)))]
        if self._put_off or self._odds(0.12):
            self._features.add("continuation")
            bodies.append((*self._put_off, self._effect(place), *self._maybe_fault(place)))
        if self._wants_decision:
            bodies[-1] += (*self._decision(place), self._effect(place))
        if self._compensates:
            self._features.add("compensate_on_failure")
        names = ("main", "continued")
        return s.Program(
            stages=tuple(map(s.Function, names, bodies)),
            is_async=self._is_async,
            compensates=self._compensates,
            down=frozenset(self._down),
            rejected=frozenset(self._rejected),
            ignored=frozenset(self._ignored),
            early_signals=tuple(self._early_signals),
            features=frozenset(self._features),
        )

    def _odds(self, probability: float) -> bool:
        return self._chance.random() < probability

    def _name(self, stem: str, place: _Place | None = None) -> str:
        return f"{stem}{next(self._numbers)}" + (" {item}" if place and place.items else "")

    def _block(self, place: _Place, length: int | None = None) -> s.Block:
        length = length or self._chance.choice((1, 1, 2))
        return tuple(statement for _ in range(length) for statement in self._statements(place))

    def _statements(self, place: _Place) -> s.Block:
        nests = (1, 0.25, 0)[min(place.depth, 2)]
        once = nests * (not place.items)
        weights: dict[Callable[[_Place], s.Block], float] = {
            lambda place: (self._effect(place),): 6,
            self._repeat: 3 * bool(place.seen),
            self._fault: 2.5 * place.may_fail,
            self._wait: 1.5,
            self._decision: 2 * (self._wants_decision and place.in_line and bool(place.seen)),
            self._export: 0.4,
            self._members: 0.5 * once,
            self._loop: 2.5 * once,
            self._try: 4 * nests,
            self._together: 2 * once,
            self._spoiled: 2 * once * place.in_line,
            self._timed: 4 * once * self._is_async,
            self._slow: 0.7 * once * self._is_async * place.in_line,
            self._children: 2 * once,
            self._failing_child: 1.5 * once * place.in_line,
        }
        return self._chance.choices(list(weights), list(weights.values()))[0](place)

    # Single calls

    def _tool(self, *barred: str) -> str:
        tools = {tool: weight for tool, weight in TOOLS.items() if tool not in barred}
        tool = self._chance.choices(list(tools), list(tools.values()))[0]
        about = {"reserve": "compensation", "book": "business key", "send": "approval"}
        self._features.add(about.get(tool, "plain tool"))
        return tool

    def _effect(self, place: _Place) -> s.Call:
        barred: tuple[str, ...] = ()
        if self._compensates and place.in_failing_child:
            barred = s.UNDOABLE  # If its failure was handled, no retry could do them again.
        tool = self._tool(*barred)
        place.seen.append(call := s.Call(tool, self._name(tool, place)))
        return call

    def _repeat(self, place: _Place) -> s.Block:
        self._features.add("meant repeat")
        return (self._chance.choice(place.seen),)

    def _fault(self, place: _Place) -> s.Block:
        function = self._chance.choice(("check", "check", "check", "pay", "pay", "send"))
        name = self._name(function, place)
        items = self._chance.sample(place.items, self._chance.choice((1, 2))) if place.items else ""
        names = self._rejected if function == "send" else self._down
        names.update(name.format(item=item) for item in items or [""])
        return (s.Call(function, name, kept=function != "check"),)

    def _maybe_fault(self, place: _Place) -> s.Block:
        return self._fault(place) if place.may_fail and self._odds(0.5) else ()

    def _check(self) -> s.Call:
        self._down.add(name := self._name("check"))
        return s.Call("check", name, kept=False)

    def _wait(self, place: _Place) -> s.Block:
        if self._odds(0.5):
            self._features.add("sleep")
            return (s.Sleep("asyncio" if self._is_async and self._odds(0.5) else "cf"),)
        self._features.add("signal")
        name = self._name("signal")
        if not (place.items or place.in_child) and self._odds(0.6):
            self._early_signals.append(name)
        return (s.Signal(name),)

    def _decision(self, place: _Place) -> s.Block:
        self._wants_decision = False
        if place.in_child:
            self._features.add("decision in a child")
        return (s.Signal(s.DECISION),)

    def _export(self, place: _Place) -> s.Block:
        self._features.add("unstorable result")
        fatal = place.may_fail and self._odds(0.5)
        catches = "Exception" if fatal else "cf.ResultNotStored"
        return (s.Export(self._name("export", place), catches),)

    def _members(self, place: _Place) -> s.Block:
        self._features.add("set")
        return (s.Members(self._name("team")),)

    # Plain control flow

    def _loop(self, place: _Place) -> s.Block:
        items = self._chance.choice(("ab", "ab", "abc"))
        inner = place.inner(items=items, in_line=False, seen=list(place.seen))
        if place.may_fail and self._odds(0.6):
            self._features.add("collected errors")
            raises = self._chance.choice(("first", "group", "cause"))
            return (s.Loop(items, (*self._fault(inner), *self._block(inner, 1)), raises),)
        self._features.add("loop")
        return (s.Loop(items, self._block(inner)),)

    def _try(self, place: _Place) -> s.Block:
        self._features.add("try")
        handles = not place.may_fail or self._odds(0.7)
        reraises = handles and place.may_fail and self._odds(0.3)
        # Where nothing may fail, only an error that `except Exception` is sure to catch will do.
        body = self._block(place.inner(), 1) + self._fault(place)
        if self._odds(0.5):
            body += (self._effect(place),)
        handler = self._block(place.inner(), 1) if handles else None
        final = self._block(place.inner(), 1) if not handles or self._odds(0.25) else ()
        return (s.Try(body, handler, reraises, final),)

    def _together(self, place: _Place) -> s.Block:
        styles = ("gather", "group", "as_completed") if self._is_async else ("parallel",)
        self._features.add(style := self._chance.choice(styles))
        branches = tuple(
            self._block(place.inner(may_fail=False, in_line=False, seen=[]))
            for _ in range(self._chance.choice((2, 2, 3)))
        )
        return (s.Together(style, self._name("branch"), branches),)

    def _children(self, place: _Place) -> s.Block:
        self._features.add("child")
        count, functions = self._chance.choice((1, 1, 2)), []
        for number in range(count):
            may_fail = place.may_fail and number == 0 and self._odds(0.6)
            in_line = place.in_line and count == 1
            inner = place.inner(may_fail=may_fail, in_line=in_line, in_child=True, seen=[])
            inner = replace(inner, in_failing_child=may_fail or place.in_failing_child)
            body = self._block(inner) + self._maybe_fault(inner)
            functions.append(s.Function(self._name("child"), body))
            if count == 1 and not may_fail:
                place.seen.extend(inner.seen)
        return (s.Children(tuple(functions)),)

    # Code that loses sight of its effects, and fallbacks that repeat them by accident

    def _unseen(self) -> tuple[s.Call, ...]:
        """Calls whose results are dropped. A failure never undoes them, since a retry could not
        do them again in a block that is over."""
        calls = []
        for _ in range(self._chance.choice((1, 1, 2))):
            tool = self._tool(*(s.UNDOABLE if self._compensates else ()))
            calls.append(s.Call(tool, self._name(tool), kept=False))
        return (*calls, calls[0]) if self._odds(0.12) else tuple(calls)

    def _fallback(self, place: _Place, calls: tuple[s.Call, ...]) -> s.Block:
        if self._odds(0.15):
            return (self._effect(place),)
        self._features.add("accidental repeat")
        again = tuple(replace(call, kept=True) for call in calls)
        if self._odds(0.2):
            again += again[:1]  # By now the code has seen it, so this one is meant.
        if self._odds(0.2):
            self._features.add("child")
            return (s.Children((s.Function(self._name("child"), again),)),)
        return again

    def _rescued(self, place: _Place, statement: s.Statement, calls: tuple[s.Call, ...]) -> s.Block:
        if place.may_fail and self._odds(0.35):
            return (statement,)
        reraises = place.may_fail and self._odds(0.15)
        return (s.Try((statement,), self._fallback(place, calls), reraises),)

    def _spoiled(self, place: _Place) -> s.Block:
        style = self._chance.choice(("gather", "group")) if self._is_async else "parallel"
        self._features.add(f"failing {style}")
        early = self._unseen()
        own = self._unseen() if self._is_async and self._odds(0.3) else ()
        late = self._unseen() if style == "group" and self._odds(0.6) else ()
        spoiled = s.Spoiled(style, self._name("branch"), own, self._check(), early, late)
        return self._rescued(place, spoiled, early + own + late)

    def _failing_child(self, place: _Place) -> s.Block:
        self._features.add("child")
        early, late = self._unseen(), self._unseen() if self._odds(0.5) else ()
        child = s.Function(self._name("child"), (*early, self._check(), *late))
        return self._rescued(place, s.Children((child,), kept=False), early + late)

    def _timed(self, place: _Place) -> s.Block:
        self._features.add("timeout")
        style, name = self._chance.choice(("timeout", "wait_for", "wait")), self._name("timed")
        calls = self._unseen()
        if self._odds(0.2):
            return (s.Timed(style, name, calls, None, (s.Call("pay", self._name("pay")),)),)
        body: s.Block = calls
        if self._odds(0.2):
            self._features.add("child")
            lingers = (s.Sleep("cf", 3),) if self._odds(0.5) else ()
            body = (s.Children((s.Function(self._name("child"), calls + lingers),), kept=False),)
        unanswered = s.Call("send", self._name("send"), kept=False)
        stall = self._chance.choice((s.Signal("never"), s.Sleep("asyncio", 3), unanswered))
        if stall is unanswered:
            self._ignored.add(unanswered.name)
        if place.depth == 0 and self._odds(0.15):
            self._put_off += self._fallback(_Place(), calls)
            return (s.Timed(style, name, body, stall, ()),)
        return (s.Timed(style, name, body, stall, self._fallback(place, calls)),)

    def _slow(self, place: _Place) -> s.Block:
        self._features.add("slow step")
        return (s.Slow(self._name("slow"), (self._effect(place),)),)
