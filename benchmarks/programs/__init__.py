"""Generates agent programs, runs them on the real engine, and checks the target's books."""
