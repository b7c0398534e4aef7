"""The register: the calls of a period, with their counts, sums and exceptions.

`entries` says what each call's events mean, `keeping` follows the events, `tallies` stores the
sums, and `reports` answers questions. docs/decisions/register.md explains the shape.
"""
