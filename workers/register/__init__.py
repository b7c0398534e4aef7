"""The register: the calls of a period, with their counts, sums and exceptions.

`entries` says what each call's events mean, and `filling` reads its amounts. `keeping` follows the
events, `tallies` stores the sums, and `checking` works all of that out again for `verify`.
`reports` and `signing` answer questions. docs/decisions/register.md explains the shape.
"""
