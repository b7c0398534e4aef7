"""Agents, the workers that run them, and the schedules that start them."""
