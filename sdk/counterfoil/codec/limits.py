"""The limits on a value."""

from typing import Final

MAX_BYTES: Final = 16 * 1024 * 1024
MAX_DEPTH: Final = 100
MAX_ITEMS: Final = 1_000_000

TOO_LARGE: Final = f"it is larger than the limit of {MAX_BYTES >> 20} MiB"
TOO_DEEP: Final = f"it nests deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY: Final = f"it has more than the limit of {MAX_ITEMS:,} items"
SHRINK: Final = "Keep large data elsewhere and pass a reference to it."
FLATTEN: Final = "Flatten it."
