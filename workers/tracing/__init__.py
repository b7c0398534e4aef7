"""OpenTelemetry traces of tasks, made from their committed events.

A span is made when the event that ends it is sealed, and only from events' facts. So a crash loses
none, a replay repeats none, and no payload is ever read. `spans` and `exporting` import
OpenTelemetry, and must be imported only if tracing is on.
"""
