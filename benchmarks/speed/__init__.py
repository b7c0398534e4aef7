"""Times Counterfoil beside DBOS and LangGraph. docs/benchmarks.md has the method."""

import sys
from pathlib import Path

# The peers are installed apart, so that Counterfoil runs among its own dependencies only.
PEERS = str(Path(sys.prefix, "peers"))
