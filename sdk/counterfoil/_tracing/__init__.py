"""OpenTelemetry, as far as it concerns the process that runs an agent's code.

The spans of tasks and calls are made on the server, from committed events (`workers.tracing`), so a
replay cannot repeat them. Their ids are derived (`ids`), so this process can make one of them the
parent of the user's own spans without ever seeing it (`nesting`).

Only `provider` imports OpenTelemetry when it is itself imported. The SDK works without it.
"""
