"""Finds the earlier effect or message that a call would repeat without its code knowing.

A piece of work is a task with its retries, its forks and all of their children. Code that has seen
a result and makes the same call again means to repeat it. But the result may be unseen: a timeout
cancelled the branch that got it, a child failed after getting it, or another fork got it. The same
call is then a duplicate, and gets the first result instead of being sent. See docs/repeats.md.

`replay.unseen` marks tasks and effects as unseen. `visibility` works out from those marks which
tasks are hidden from a caller. `duplicates` and `messages` compare the call with what those tasks
did, once `checking` has compared their rows with their events. Most callers have no marked
relative, and cost one query at most.
"""
