"""Tool calls, and what people do about those in doubt."""
