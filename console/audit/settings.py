from typing import Any

AUDIT: Any = None
