"""The engine decides what may run, records it, and settles doubt. Every way in shares it.

An agent makes three kinds of call. A step is safe to repeat. A tool call has an effect, and is
recorded as an intent. An operation, such as `cf.sleep`, is carried out by the engine in one commit.

One tool call goes this way:

1. `running.leases` claims the task, and `running.task_runner` runs its agent from the start.
2. `running.session` gets each call from the SDK, and `replay` answers those that are recorded.
3. `intents.tool_calls` checks a new call and commits its attempt, through `running.task_lease`.
4. The SDK runs the tool, and reports to the session.
5. `intents.outcomes` records the report, and `intents.recovery` decides what comes next.

Imports run one way: running, operations and steps, tasks, intents, replay, work and budgets.
"""
