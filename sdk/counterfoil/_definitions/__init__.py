"""Agents, steps, models and tools: what the decorators create, and what calling one does."""
