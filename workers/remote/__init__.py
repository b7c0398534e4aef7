"""Tasks that run in their owners' processes. The rules are the engine's, as for any other task.

Every action here is safe to repeat, since a client cannot tell a lost request from a lost reply.
"""
