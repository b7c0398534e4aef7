"""A name stays with the code that first brought it, until an admin hands it over.

`owners` reads who has each name, `claims` admits or refuses the code that brings one, and
`managing` has the admin's actions.
"""
