"""The runner: `python -m counterfoil.serve --app MODULE` serves agents in their own environment.

It is a worker that has only a token. It has a worker's supervisor (`counterfoil.supervision`), and
its children make their calls as a remote task does (`counterfoil._remote`).

    _command  reads the flags and the environment, and starts the supervisor
    _host     the supervisor's requests: publishing, heartbeats, polls and deaths
    _publish  writes a definition as the message that publishes it
    _jobs     a child's loop, which takes a task or a readback and runs it
    _channel  that task's lease, and how it is handed back
    _backend  answers that task's calls
    _django   starts the user's Django project, and looks after its database connections
"""
