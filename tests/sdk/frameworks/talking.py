"""What the tests of `chats` share: groups of its agents, and ways to look at and change one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

GRAPHS = ["chats.run_langgraph", "chats.run_langgraph_async"]
QUEUED = [*GRAPHS, "chats.run_openai", "chats.run_openai_streamed"]
BY_HAND = [f"chats.run_{n}" for n in ("pydantic", "pydantic_streamed", "autogen", "autogen_team")]
APPENDING = [
    f"chats.run_pydantic_{name}"
    for name in (
        *("appending", "appending_and_auditing", "auditing_a_list"),
        *("saving_in_a_tool", "saving_a_copy_in_a_tool"),
        *("loading_in_a_step", "replacing_what_a_step_loaded"),
    )
]
ONE_OF_EACH = [f"chats.run_{name}" for name in ("langgraph", "openai", "pydantic", "autogen")]
REWRITTEN = "You answer our customers. Be kind, and never guess. Here is one: {order}: {text}"
REFUND = ["refund 250", "call", "Refunded 250."]


def stored(chat):
    """The conversation, as the application's store has it."""
    if "langgraph" in chat.run:
        with SqliteSaver.from_conn_string(chat.file) as saver:
            head = saver.get({"configurable": {"thread_id": chat.order}})
        said = [message.text for message in head["channel_values"]["messages"]] if head else []
    elif "pydantic" in chat.run:
        lines = Path(chat.file).read_text().splitlines()
        said = [m["parts"][0].get("content") for line in lines for m in json.loads(line)]
    elif "autogen" in chat.run:
        state = json.loads(Path(chat.file).read_text())
        state = state["agent_states"]["chat"]["agent_state"] if "team" in chat.run else state
        said = [message["content"] for message in state["llm_context"]["messages"]]
    else:
        with closing(sqlite3.connect(chat.file)) as store:
            rows = store.execute("SELECT message_data FROM agent_messages ORDER BY id").fetchall()
        said = [
            item.get("content") or item.get("output") for item in (json.loads(*r) for r in rows)
        ]
    texts = (s[0].get("text") or s[0].get("content") if isinstance(s, list) else s for s in said)
    return [(text or "call").removeprefix(f"{chat.order}: ") for text in texts]


def both_ways(world, hosted, remote):
    return world.cases(hosted, ["hosted"]) + world.cases(remote, ["remote"])


def deploy(chat, **prompts):
    Path(f"{chat.file}.prompts").write_text(json.dumps(prompts))
