from datetime import datetime
from decimal import Decimal

import pytest

from workers.models import Schedule


def _report(region: str, scheduled_at: datetime, least: Decimal = Decimal(0), pin: str = ""):
    pass


@pytest.fixture
def agent(publish):
    """One with no worker, so that its tasks stay unfinished."""
    yield (name := publish(_report, secret="pin"))
    Schedule.objects.filter(agent=name).delete()
