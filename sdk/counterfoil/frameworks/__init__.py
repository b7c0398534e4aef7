"""Guards for agents that are built with other libraries. docs/frameworks.md is the manual.

Each adapter (`langchain`, `openai_agents`, `pydantic_ai`, `autogen`) has a `Guard`, which makes the
framework's model calls recorded steps (`_turns`) and its tool calls Counterfoil tools (`_calls`).
To resume a task, the framework runs again from the top and gets the recorded results, so the ids
and times that it makes must come out the same (`_runs`). Importing an adapter also patches its
framework (`_patches`), so that calls which bypass the guard are recorded or refused (`_bypass`).

A reply is found again even if its prompt has changed (`_replies`), and a turn in a stored
conversation is saved once (`_conversations`). Modules that are named after a framework do its part
of that, and of messages, tools and streams. `_mcp` is what all of them do for MCP servers.
"""
