"""A private PostgreSQL server that runs for exactly as long as some process is using it.

Any number of unrelated processes may use one home. They agree through file locks, which the
kernel releases however a process ends:

    users.lock    shared by every user; the keeper stops the server once it can take it alone
    keeper.lock   held by the keeper, the one process that starts and restarts the server
    server.lock   inherited by every PostgreSQL process, so it is free only when all have ended
    door.lock     held by a user while it arrives or leaves, so the last to leave knows that it is

A *user* here is any process that has attached to the database. The keeper imports only the standard
library and `process_group`, so that it starts quickly.
"""
