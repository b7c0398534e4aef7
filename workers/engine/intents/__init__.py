"""The life of a tool call: what allows it, its attempts, and how doubt about it is settled."""
