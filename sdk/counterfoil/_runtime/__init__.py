"""Runs an agent's code so that a replay takes the same path, even when its calls race.

An *execution* is one run of the agent's function from the top. A task has a new execution each time
that it resumes: calls that the ledger has get their recorded answers, and then new calls are made.
Each call has an address, which its *branch* gives it by position (`context`).

Replay works only if the code makes the same calls again. Code has two inputs that could differ: the
order in which answers arrive, and the moment at which its timers fire. So all calls and timers go
through one `Scheduler`, which keeps three rules:

1. It delivers one answer or one fired timer at a time.
2. It delivers only when the code is *quiescent*: nothing in it can run until it gets an input.
3. It delivers in the order of the ledger.

Between two inputs asyncio is deterministic, so gathers, races, queues and semaphores need no
support of their own. Suppose that an agent waits for the first of two calls, and the second one is
recorded first. On replay both answers are known at once, but the second is delivered alone, and the
code has chosen it as the winner before it is given the other.

A call passes through these modules:

    calls        encodes it, and later turns its answer into a value or an error
    scheduler    posts it to the driver from the caller's thread, and waits for the answer
    driver       chooses the one thread that runs the dispatcher
    dispatcher   waits for `quiescence`, and decides what happens next
    call_queue   asks the backend, starts the work that it orders, and delivers the answer

A timer takes the same route, from `asyncio_hooks` through `timers` to `timer_queue`. When nothing
can move, the dispatcher records the pending timers and the backend suspends the task.

Work that has begun belongs to the scheduler and not to its caller. It is finished and recorded even
if the caller is cancelled, a sibling fails, or the task must stop. `losses` reports the results
that the code then never saw, so that a repeat of such a call does not have a second effect.
`unawaited` and `background` deal with the tasks and threads that the code leaves running.

`lifecycle` starts and ends an execution. docs/decisions/scheduler.md gives the alternatives.
"""
