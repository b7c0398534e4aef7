"""One piece of work across its tasks: a task, its retries and forks, and all of their children.

`kin` says how those tasks are related, and `view` which of them one task can see. `twins` finds an
effect that the work has had and that a caller has not seen, `messages` does so for messages and
signals, and `sight` records who has seen what. `reuse` and `retries` carry a failed task on, and
`undoing` decides what a cancellation undoes.
"""
