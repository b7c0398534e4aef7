"""The client of the remote protocol, which runs a task in the user's own process.

`task` is the `with` block, and `backend` answers the calls made inside it. Both go through
`channel`, which claims the task and holds a `lease`. `connection` sends each request.
"""
