"""A worker's processes: the supervisor and its children."""
