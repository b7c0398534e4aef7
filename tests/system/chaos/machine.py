"""Runs the state machine, which moves the clock and so needs a database of its own.

python -m tests.system.chaos.machine [EXAMPLES [SEED]]
"""

import sys

from console.testing import throwaway

if __name__ == "__main__":
    throwaway.start()
    from tests.system.chaos import life_cycle

    life_cycle.main(*map(int, sys.argv[1:]))
