"""Everything that people and programs touch: pages, the REST API, commands and the demo."""

import sys
from pathlib import Path

# The server uses the SDK that came in its wheel, even beside a counterfoil-sdk of another release.
_OWN_SDK = Path(__file__).parent.with_name("counterfoil_server_sdk")
if _OWN_SDK.is_dir():
    sys.path.insert(0, str(_OWN_SDK))
