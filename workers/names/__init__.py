"""Keeps two teams from using one name for different tools or agents.

Tools of one name share business keys and policy. So a name belongs to the code that first used it,
until an admin hands it over. `claims` admits or refuses code, and `owners` reads who has each name.
"""
