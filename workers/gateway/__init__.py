"""The MCP gateway, which puts other people's MCP servers (*upstreams*) behind the engine.

In the web server:

1. `calls` turns a `tools/call` into a task, unless `repeats` finds that it was already made.
2. `notices` says when to look at that task again, and `progress` reads how far it has got.

In a worker that was started with `--mcp`:

1. `config` reads the file, and `host` starts an `upstream` for each server, over a `transport`.
2. `listing` records each upstream's tools, and `agent` takes each call through the engine.

Only `host`, `agent`, `upstream` and `transports` load the `mcp` library, which is slow to import.
docs/decisions/gateway.md gives the reasons for this design.
"""
