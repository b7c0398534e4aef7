"""Runs agents in child processes, under a supervisor that can end them and sees them die.

A worker and a runner (`counterfoil.serve`) share all of this. Each gives the `Supervisor` a `Host`,
which reaches the ledger in its own way: a worker through the database, and a runner over HTTP.

    supervisor     the main process, which forks the children and watches them
    slot           what a child is doing, in memory that it shares with the supervisor
    outcome_boxes  the supervisor's copy of each outcome that waits to share a commit
    deadlines      works out the deadline that a child puts in its slot
    apps, code     import the user's modules, and keep the children's code the same
    hash_seed      makes sets iterate in the same order in every process
    orphans        ends the subprocesses that a dead child has left
    process_group  ends the children if the supervisor dies

The server may import these modules. They are not for agents' authors, and may change in any
release.
"""
