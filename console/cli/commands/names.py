"""Commands on the names of tools and agents."""

from ledger.access.actors import COMMAND_LINE
from workers.names import claims, managing


def list_all() -> None:
    known = managing.everything(COMMAND_LINE)
    for name, owner in sorted(known.of_agents.items()):
        print("agent", name, f"in {', '.join(sorted(owner.modules))}", sep="  ")
    for name in sorted(known.terms):
        print("tool", name, claims.describe(known.all_of(name)[0]), sep="  ")


def hand_over(tool: str, agent: str) -> None:
    earlier = managing.hand_over(COMMAND_LINE, tool, agent)
    print(
        f"The name {tool} now belongs to agent {agent}. It was with {claims.describe(earlier)}, "
        "whose keys do not come with it, and whose new calls of it are refused."
    )


def share(tool: str, agent: str) -> None:
    owner = managing.share(COMMAND_LINE, tool, agent)
    print(f"Agent {agent} shares {tool} and its keys with {claims.describe(owner)}.")


def rename(old: str, new: str) -> None:
    managing.relate(COMMAND_LINE, old, new, "renamed")
    print(f"A key that {old} has used now counts as used by {new}, and the other way round.")


def separate(old: str, new: str) -> None:
    managing.relate(COMMAND_LINE, old, new, "separated")
    print(f"Tool {new} now runs even with a key that {old} has used.")


def release(agent: str) -> None:
    managing.release(COMMAND_LINE, agent)
    print(
        f"The next worker that defines {agent} gets the name, with its tasks and its tools' keys."
    )


def remove(agent: str) -> None:
    managing.remove(COMMAND_LINE, agent)
    print(f"Removed agent {agent}. Its tasks stay, and it comes back if its code runs again.")
