"""The transparency log's public formats: its tree, its signed notes and its proofs."""
