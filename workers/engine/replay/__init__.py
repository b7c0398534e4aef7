"""Answers an agent's calls from what its task has recorded.

No stack is ever saved. Whenever a worker claims a task, the agent's function runs from the start,
or from the state that it saved with `cf.Continue`. The SDK gives each call an address: `0/0/3` is
continuation 0, branch 0, third call. If that address is recorded, the call must have the same name
and arguments, and gets the recorded answer. Otherwise the code has diverged, and the task is
blocked. No new call starts until the code has made every recorded call again, so changed code is
caught before it has an effect. Only a model call may have other arguments (`engine.drift`).

An address with a `+`, such as `0/0/3+note.1`, is a side address. Markers (notes, patches and the
like) and asyncio's timers use these. They move no other address, so a deploy may add or remove
them.

`history` reads and checks the events, and `matching` indexes them by address. After a retry, calls
may come at other addresses: `unmatched`, `near_duplicates` and `reuse` handle those.
"""
