"""The program that `console.audit.runner` starts for one job."""

import sys
from uuid import UUID

from console import startup
from counterfoil.supervision import process_group

if __name__ == "__main__":
    process_group.die_with_parent()
    startup.load_django()
    from ledger import jobs

    with startup.ledger():
        jobs.run(UUID(sys.argv[1]))
