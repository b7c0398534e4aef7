"""One task that uses every feature on a person's data, and the tasks that end up with copies."""

import contextlib

import counterfoil as cf
from tests.support import crew
from tests.support.crew import agent, tool
from tests.support.shop import SUFFIX

TOPIC = "letters" + SUFFIX
charge = tool("charge", lambda order, what: f"charged {crew._pay(order, what)}", key="{order}")


@cf.model
def summarise(messages: list[str]) -> str:
    return messages[0][:300]


@agent()
def everything(order: str, data: str, listener: str, rounds: int = 1) -> object:
    if rounds:
        cf.case(key=data[:40], title=data[:40], stage="open", labels="vip", subjects=data[:20])
        return cf.Continue(order=order, data=data, listener=listener, rounds=0)
    cf.note(data)
    summarise([data, summarise([data])])
    charge(order, data)
    crew.gated(order, data)
    cf.memory.set(order, data)
    cf.join(cf.spawn(echo, data=data))
    cf.publish(TOPIC, {"data": data}, key=data[:20])
    cf.signal(listener, "go", data)
    return [cf.ask(data, str).value, cf.wait_for_signal("go").value]


@agent()
def echo(data: str) -> str:
    return data


@agent(subscribe=TOPIC)
def reader(data: str) -> None:
    pass


@agent(subscribe=TOPIC)
def other_reader(data: str) -> None:
    pass


@agent()
def listener(own: str) -> str:
    cf.wait_for_signal("go")
    return own


@agent()
def sender(own: str, to: str, order: str) -> str:
    cf.signal(to, "go", cf.memory.get(order))
    return own


@agent()
def borrower(own: str, order: str) -> str:
    if data := cf.memory.get(order):
        quote([own, data])
    try:
        charge(order, data or "the same again")
    except cf.KeyConflict as conflict:
        return f"{data}: {conflict}"
    return own


@agent()
def charger(order: str) -> str:
    try:
        return charge(order, "the same again")
    except cf.KeyConflict as conflict:
        return str(conflict)


@agent()
def swapper(own: str, order: str) -> str:
    cf.memory.compare_and_set(order, cf.memory.get(order), own)
    return own


@cf.model
def quote(messages: list[str]) -> int:
    return len(messages)


@cf.tool(name="sign_in" + SUFFIX, secret="password", approval=cf.Approval(), key="{order}")
def sign_in(order: str, password: str) -> dict:
    crew._pay(order, password)
    return {"url": f"/session?key={password}", "user": order}


sign_in.before(lambda password: {password: "unused"})


@cf.step(secret="password")
def fetch(password: str) -> list:
    return [f"Bearer {password}", "visible"]


@agent(secret="password")
def confidant(order: str, password: str, rounds: int = 1) -> list[bool]:
    if rounds:
        return cf.Continue(order=order, password=password, rounds=0)
    with contextlib.suppress(cf.InvalidInput):
        cf.spawn(crew.keeper.name, order=order, password=[password])
    cf.spawn(crew.keeper, order=order, password=password)
    echoes = [fetch(password)[0], *(sign_in(order, password)["url"] for _ in range(2))]
    cf.wait_for_signal("go")
    return [password in echo for echo in echoes]


@agent()
def ancestor(data: str, depth: int) -> None:
    if depth:
        cf.join(cf.spawn(ancestor, data=data[::-1] if depth == 1 else data, depth=depth - 1))
    cf.case(subjects="kid@example.com")
    raise ValueError(f"No customer {data}")


@cf.tool(name="connect" + SUFFIX, secret=("password", "card"))
def connect(password: str, card: int) -> dict:
    return {"dsn": f"pg://user:{password}@db", "card": card, "said": f"Card {card}"}


connect.describe(lambda password: f"Connect with {password}")
connect.compensate(cf.tool(name="disconnect" + SUFFIX, secret="result")(lambda result: None))


@agent(secret=("password", "card"), compensate_on_failure=True)
def connector(password: str, card: int) -> None:
    connect(password, card)
    int(password)
