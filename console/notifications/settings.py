from typing import Any

NOTIFICATIONS: Any = None
