"""Writes a program as Python. The names that it uses are those of `library`."""

from benchmarks.programs import shapes as s

_RAISES = {
    "first": "raise errors[0]",
    "group": 'raise ExceptionGroup("Some failed.", errors)',
    "cause": 'raise RuntimeError("Some failed.") from errors[0]',
}


def write(program: s.Program) -> str:
    writer = _Writer(program.is_async)
    for stage, following in zip(program.stages, [*program.stages[1:], None], strict=True):
        ending = f'cf.Continue(function="{following.name}", seen=seen)' if following else "seen"
        writer.function(stage, ending)
    return "\n\n\n".join(writer.functions) + "\n"


def _indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def _text(name: str) -> str:
    return f'f"{name}"' if "{" in name else f'"{name}"'


class _Writer:
    def __init__(self, is_async: bool) -> None:
        self.functions: list[str] = []
        self._await, self._def = ("await ", "async def") if is_async else ("", "def")

    def function(self, function: s.Function, ending: str = "seen") -> None:
        body = _indent([*self._block(function.body), f"return {ending}"])
        self.functions.append("\n".join([f"{self._def} {function.name}(seen):", *body]))

    def _block(self, block: s.Block) -> list[str]:
        return [line for statement in block for line in self._statement(statement)]

    def _under(self, heading: str, block: s.Block, *more: str) -> list[str]:
        return [heading, *_indent([*self._block(block), *more])]

    def _branch(self, name: str, block: s.Block, *more: str) -> list[str]:
        return self._under(f"{self._def} {name}():", block, *more)

    def _statement(self, statement: s.Statement) -> list[str]:
        wait = self._await
        match statement:
            case s.Call(function, name, kept):
                call = f"{wait}{function}({_text(name)})"
                return [f"seen.append({call})" if kept else call]
            case s.Sleep(module, hours):
                return [f"{wait}{module}.sleep({hours} * HOUR)"]
            case s.Signal(name):
                return [f'{wait}cf.wait_for_signal("{name}")']
            case s.Export(name, catches):
                attempt = ["try:", f"    {wait}export({_text(name)})", "    break"]
                return [
                    "for _ in range(3):",
                    *_indent([*attempt, f"except {catches}:", "    pass"]),
                ]
            case s.Members(name):
                return [
                    f"for member in {wait}members({_text(name)}):",
                    f"    seen.append({wait}pay(member))",
                ]
            case s.Loop(items, body, None):
                return self._under(f'for item in "{items}":', body)
            case s.Loop(items, body, raises):
                collect = ["except Exception as error:", "    errors.append(error)"]
                loop = [f'for item in "{items}":', *_indent(self._under("try:", body) + collect)]
                return ["errors = []", *loop, "if errors:", f"    {_RAISES[raises]}"]
            case s.Try(body, handler, reraises, final):
                lines = self._under("try:", body)
                if handler is not None:
                    lines += self._under("except Exception:", handler, *["raise"] * reraises)
                return lines + (self._under("finally:", final) if final else [])
            case s.Together():
                return self._together(statement)
            case s.Spoiled():
                return self._spoiled(statement)
            case s.Timed():
                return self._timed(statement)
            case s.Slow(name, fallback):
                return [
                    "try:",
                    f"    with held_up({_text(name)}):",
                    f"        await asyncio.wait_for(slow({_text(name)}), 0.01)",
                    *self._under("except TimeoutError:", fallback),
                ]
            case s.Children(functions, kept):
                for function in functions:
                    self.function(function)
                join = f"{wait}cf.join([{', '.join(f'spawn({f.name})' for f in functions)}])"
                return [f"seen.extend(sum({join}, []))" if kept else join]

    def _together(self, together: s.Together) -> list[str]:
        lines, names = [], []
        for number, branch in enumerate(together.branches):
            names.append(name := f"{together.name}_{number}")
            ending = [f"return {number}"] if together.style == "as_completed" else []
            lines += self._branch(name, branch, *ending)
        if together.style != "as_completed":
            return lines + self._start(together.style, names)
        return [
            *lines,
            f"for ended in asyncio.as_completed([{', '.join(f'{name}()' for name in names)}]):",
            f'    seen.append(await pay(f"{together.name} {{await ended}}"))',
        ]

    def _spoiled(self, spoiled: s.Spoiled) -> list[str]:
        # The clock moves only when nothing else can, so these sleeps fix the order of events.
        # cf.parallel needs none, since it runs every branch to its end.
        pause = () if spoiled.style == "parallel" else (s.Sleep("cf"),)
        late = (s.Sleep("cf", 3), *spoiled.late) if spoiled.late else ()
        names = [f"{spoiled.name}_works", f"{spoiled.name}_fails"]
        return [
            *self._branch(names[0], (*spoiled.early, *late)),
            *self._branch(names[1], (*spoiled.own, *pause, spoiled.check)),
            *self._start(spoiled.style, names),
        ]

    def _start(self, style: str, names: list[str]) -> list[str]:
        if style == "parallel":
            return [f"cf.parallel({', '.join(names)})"]
        if style == "gather":
            return [f"await asyncio.gather({', '.join(f'{name}()' for name in names)})"]
        tasks = [f"group.create_task({name}())" for name in names]
        return ["async with asyncio.TaskGroup() as group:", *_indent(tasks)]

    def _timed(self, timed: s.Timed) -> list[str]:
        name, body = timed.name, (*timed.body, *filter(None, [timed.stall]))
        fallback = self._block(timed.fallback)
        handler = ["except TimeoutError:", *_indent(fallback)]
        if timed.style == "timeout":
            block = self._under("async with asyncio.timeout(HOUR):", body)
            return ["try:", *_indent(block), *handler]
        lines = self._branch(name, body)
        if timed.style == "wait_for":
            return [*lines, "try:", f"    await asyncio.wait_for({name}(), HOUR)", *handler]
        return [
            *lines,
            f"_, late = await asyncio.wait([asyncio.create_task({name}())], timeout=HOUR)",
            "if late:",
            *_indent(["late.pop().cancel()", *fallback]),
        ]
