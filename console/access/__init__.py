"""Signing in, accounts, groups, roles and tokens: pages, routes and sentences."""
