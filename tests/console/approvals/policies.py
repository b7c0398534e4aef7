"""Policies that several of these test files apply."""

TWO_STAGES = """
[[rule]]
name = "purchases"
then = "ask"
stages = [{ groups = "managers" }, { groups = "finance" }]
"""
