"""Gives a task the key by which people and other systems find it."""

import contextlib

import counterfoil as cf


def take_key(key: str) -> None:
    """Only one unfinished task of an agent can have a key, so a repeat may go on without it.

    That is safe here, since the tools' own business keys keep an effect from happening twice.
    """
    with contextlib.suppress(cf.InvalidInput):
        cf.case(key=key)
