"""The rules: what may run, what is recorded, and how doubt is settled."""
