"""The supervisor pattern: a model chooses which agent works next, until it is satisfied."""

import counterfoil as cf


@cf.agent
def researcher(brief: str, work: list[str]) -> str:
    return f"Notes on {brief}"


@cf.agent
def writer(brief: str, work: list[str]) -> str:
    return f"An article from: {work[-1]}"


TEAM = {"researcher": researcher, "writer": writer}


@cf.model
def who_is_next(brief: str, work: list[str]) -> str:
    """A scripted model."""
    return ["researcher", "writer", "nobody"][len(work)]


@cf.agent(budget=cf.Budget(calls=40))
def supervisor(brief: str = "tides") -> str:
    work: list[str] = []
    while member := TEAM.get(who_is_next(brief, work)):
        work.append(cf.join(cf.spawn(member, brief=brief, work=work)))
    return work[-1]
