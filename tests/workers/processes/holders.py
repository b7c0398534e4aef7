from django.db import connection
from psycopg.conninfo import make_conninfo

from tests.support.tasks import Crew


class Holders(Crew):
    """With TEST_HOLD, a worker's outcomes wait for that many seconds."""

    app = "tests.workers.processes.holding_agents"

    def worker(self, concurrency, **env):
        connection.ensure_connection()
        info = connection.connection.info
        ledger = make_conninfo(info.dsn, password=info.password)
        return super().worker(concurrency, TEST_LEDGER=ledger, **env)
