"""The REST API. A route parses its input, calls one action and presents the result."""
