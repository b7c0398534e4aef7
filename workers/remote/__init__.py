"""The server's side of the remote protocol, which `counterfoil.protocol` explains.

`claims`, `calls` and `readbacks` have one function for each route. It takes an actor and a request
message, runs the engine that hosted tasks use, and returns a reply message. Nothing here depends on
HTTP. Each is safe to repeat, since a client cannot tell a lost request from a lost reply.

`publishing`, `runners` and `jobs` have the routes that a runner (`counterfoil.serve`) adds.
"""
