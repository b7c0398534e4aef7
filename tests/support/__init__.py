"""What the tests share: real processes, a target that keeps its own books, and short helpers."""
