"""The oracle: what a program and its operator mean to happen. It uses none of Counterfoil.

It walks the program from the top after each act, one branch after another. That is enough because
the generator writes only programs whose outcome does not depend on the order of their branches.
"""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.programs import shapes as s


@dataclass(eq=False)
class Effect:
    function: str
    name: str
    receipt: str
    work: str
    stage: str
    undone: bool = False
    in_child: bool = False


@dataclass
class Task:
    """A task that the operator started or forked, together with its descendants."""

    work: str
    """The label of the task that it was forked from, at any remove, or else its own."""
    status: str = "waiting"
    result: list[str] | None = None
    may_proceed: bool = False
    forked: bool = False
    effects: list[Effect] = field(default_factory=list)
    """Those that it had, and those whose results it was given."""
    errors: set[str] = field(default_factory=set)
    """The calls and children whose errors are on its record, and so are raised again."""
    blame: frozenset[str] = frozenset()
    """Those of its errors that made it fail."""
    stage: str = ""
    child_blame: dict[str, frozenset[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Meant:
    """What must be true once the acts so far have played out."""

    effects: Counter[str]
    """How often each name is in the books."""
    undone: frozenset[str]
    may_be_undone: frozenset[str]
    endings: dict[str, tuple[str, list[str] | None]]
    failures: frozenset[str]
    """The failed tasks whose work nobody has taken up."""
    standing: dict[str, frozenset[str]]
    """For each cancelled task, the receipts of the effects that it leaves standing."""


class _Failure(Exception):
    def __init__(self, *blame: str, catchable: bool = True) -> None:
        self.blame, self.catchable = frozenset(blame), catchable


class _Undecided(Exception):
    """The task waits for the operator's decision."""


class Model:
    def __init__(self, program: s.Program) -> None:
        self.program = program
        self.tasks: dict[str, Task] = {}
        self.effects: list[Effect] = []
        self.broken: set[str] = set()
        """What has failed for being down, and has not been mended since."""
        self.mended: set[str] = set()
        self._latest: dict[tuple[str, str, int], Effect] = {}
        self._may_be_undone: set[str] = set()

    def apply(self, act: s.Act) -> None:
        self.mended |= set(act.mends)
        self.broken -= self.mended
        label = act.tasks[0]
        task = self.tasks.setdefault(label, Task(work=label))
        match act.verb:
            case "start":
                self._run(task)
            case "retry":
                _forget(task, task.blame)
                self._run(task)
            case "retry_child":
                _forget(task, task.child_blame[act.tasks[1]])
                self._run(task)
            case "fork":
                task.forked = True
                self.tasks[act.tasks[1]] = fork = Task(task.work, may_proceed=task.may_proceed)
                self._run(fork)
            case "cancel":
                task.status = "cancelled"
                self._undo(task)
            case "proceed":
                for label in act.tasks:
                    self.tasks[label].may_proceed = True
                    self._run(self.tasks[label])

    def may_refuse_retry(self, label: str) -> bool:
        """An undone effect cannot be done again once a saved state counts on it.

        Nor can it always if a child made it, since that child must start anew.
        """
        task = self.tasks[label]
        return any(e.undone and (e.stage != task.stage or e.in_child) for e in task.effects)

    def meant(self) -> Meant:
        tasks = self.tasks.items()
        return Meant(
            effects=Counter(effect.name for effect in self.effects),
            undone=frozenset(effect.receipt for effect in self.effects if effect.undone),
            may_be_undone=frozenset(self._may_be_undone),
            endings={label: (task.status, task.result) for label, task in tasks},
            failures=frozenset(
                label for label, t in tasks if t.status == "failed" and not t.forked
            ),
            standing={
                label: frozenset(e.receipt for e in t.effects if e.work == t.work and not e.undone)
                for label, t in tasks
                if t.status == "cancelled"
            },
        )

    def effect(self, task: Task, function: str, name: str, nth: int) -> Effect:
        """The nth that this work means of that name. It happens now, unless it already stands."""
        key = ("any work", name, 1) if function == "book" else (task.work, name, nth)
        effect = self._latest.get(key)
        if effect and effect.undone and function == "book" and effect.work != task.work:
            raise _Failure(name)  # An undone call keeps its key from all but its own work's retry.
        if effect is None or effect.undone:
            number = 1 + sum(earlier.name == name for earlier in self.effects)
            effect = Effect(function, name, f"{name} #{number}", task.work, task.stage)
            self._latest[key] = effect
            self.effects.append(effect)
        return effect

    def _run(self, task: Task) -> None:
        seen: list[str] = []
        walk = _Walk(self, task)
        try:
            for stage in self.program.stages:
                task.stage = stage.name
                walk.block(stage.body, seen)
        except _Undecided:
            task.status = "waiting"
        except _Failure as failure:
            task.status, task.blame = "failed", failure.blame
            if self.program.compensates:
                self._undo(task)
        else:
            task.status, task.result = "completed", sorted(seen)

    def _undo(self, task: Task) -> None:
        relied_on = [
            effect
            for other in self.tasks.values()
            if other is not task and other.status != "cancelled"
            if not (other.status == "failed" and other.forked)  # It can no longer be retried.
            for effect in other.effects
        ]
        for effect in task.effects:
            if effect.function in s.UNDOABLE and effect not in relied_on:
                if effect.work == task.work:
                    effect.undone = True
                else:  # It only followed the key of a task that has since been cancelled.
                    self._may_be_undone.add(effect.receipt)


def _forget(task: Task, blame: frozenset[str]) -> None:
    """A retry tries again only what made the task fail, and what made those children fail."""
    task.errors -= blame
    for child in blame & task.child_blame.keys():
        _forget(task, task.child_blame[child])


class _Walk:
    """One pass through the program."""

    def __init__(self, model: Model, task: Task) -> None:
        self._model, self._program, self._task = model, model.program, task
        self._item = ""
        self._meant: Counter[str] = Counter()
        self._in_sight: list[Effect] = []
        self._lost: list[Effect] = []

    def block(self, block: s.Block, seen: list[str]) -> None:
        for statement in block:
            self._statement(statement, seen)

    def _statement(self, statement: s.Statement, seen: list[str]) -> None:
        mark = len(self._in_sight)
        match statement:
            case s.Call(function, name, kept):
                self._call(function, name, seen if kept else [])
            case s.Signal(s.DECISION) if not self._task.may_proceed:
                raise _Undecided
            case s.Export(name, catches):
                self._call("export", name, [])
                if catches == "Exception":
                    raise _Failure(catchable=False)
            case s.Members(name):
                for member in sorted(s.members_of(name)):
                    self._call("pay", member, seen)
            case s.Loop():
                self._loop(statement, seen)
            case s.Try():
                self._try(statement, seen)
            case s.Together(style, name, branches):
                for number, branch in enumerate(branches):
                    self.block(branch, seen)
                    if style == "as_completed":
                        self._call("pay", f"{name} {number}", seen)
            case s.Spoiled(_, _, own, check, early, late):
                try:
                    self.block((*early, *own, check, *late), seen)
                except _Failure:
                    self._lose_sight(mark)
                    raise
            case s.Timed(_, _, body, stall, fallback):
                self.block(body, seen)
                if stall:
                    self._lose_sight(mark)
                    self.block(fallback, seen)
            case s.Slow(_, fallback):
                self.block(fallback, seen)
            case s.Children(functions, kept):
                results: list[str] = []
                for function in reversed(functions):  # The one that can fail goes last.
                    self._child(function, results)
                seen.extend(results if kept else [])

    def _call(self, function: str, template: str, seen: list[str]) -> None:
        name, model, task = template.format(item=self._item), self._model, self._task
        if name in self._program.down - model.mended:
            model.broken.add(name)
            task.errors.add(name)
        if name in task.errors or name in self._program.rejected:
            raise _Failure(name)
        if function == "check":
            return
        if effect := next((lost for lost in self._lost if lost.name == name), None):
            self._lost.remove(effect)  # The code repeats it only because it never saw it happen.
        else:
            self._meant[name] += 1
            effect = model.effect(task, function, name, self._meant[name])
        self._in_sight.append(effect)
        task.effects.append(effect)
        seen.append(effect.receipt)

    def _lose_sight(self, mark: int) -> None:
        self._lost += self._in_sight[mark:]
        del self._in_sight[mark:]

    def _loop(self, loop: s.Loop, seen: list[str]) -> None:
        failures = []
        for self._item in loop.items:
            try:
                self.block(loop.body, seen)
            except _Failure as failure:
                if not (loop.raises and failure.catchable):
                    raise
                failures.append(failure)
        if failures:
            raised = failures if loop.raises == "group" else failures[:1]
            raise _Failure(*(name for failure in raised for name in failure.blame))

    def _try(self, statement: s.Try, seen: list[str]) -> None:
        # Python's own `finally` would not do here: a task that only waits makes no call in one.
        try:
            try:
                self.block(statement.body, seen)
            except _Failure as failure:
                if statement.handler is None or not failure.catchable:
                    raise
                self.block(statement.handler, seen)
                if statement.reraises:
                    raise
        except _Failure:
            self.block(statement.final, seen)
            raise
        self.block(statement.final, seen)

    def _child(self, function: s.Function, results: list[str]) -> None:
        mark, task = len(self._in_sight), self._task
        had = len(task.effects)
        task.child_blame.pop(function.name, None)
        try:
            self.block(function.body, results)
        except _Failure as failure:
            task.child_blame[function.name] = failure.blame
            task.errors.add(function.name)
        for effect in task.effects[had:]:
            effect.in_child = True
        if function.name in task.errors:
            self._lose_sight(mark)
            raise _Failure(function.name)
