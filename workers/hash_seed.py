"""The seed with which all of an installation's workers and runners hash strings.

It comes from the root key, which every machine has and which is never rotated. It is not a
constant, since whoever knows the seed can craft input whose keys all collide.
"""

from ledger.format.keys import Keyring


def seed_of(keys: Keyring) -> str:
    # Python takes 32 bits, and 0 would turn the salt off.
    return str(int.from_bytes(keys.mac("hash seed")) % (2**32 - 1) + 1)
