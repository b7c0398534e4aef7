import json
import logging
import sys
from uuid import uuid4

import pytest
from django.db import connection
from pydantic import TypeAdapter

from console import logs
from counterfoil.supervision import current_task
from ledger.errors import StartupError
from ledger.format.events import Damaged
from tests.support.environment import read_variables

PRIVATE = "card-4242-private"


def record_of(fail):
    try:
        fail()
    except Exception:
        return logging.makeLogRecord({"msg": "It failed.\nTwice.", "exc_info": sys.exc_info()})
    raise AssertionError("It did not fail.")


def in_a_group():
    try:
        raise ExceptionGroup("Several.", [ValueError(PRIVATE)])
    except Exception as group:
        raise RuntimeError from group


@pytest.mark.parametrize("form", [logs.TextFormatter, logs.JsonFormatter])
@pytest.mark.parametrize(
    ("fail", "kind"),
    [
        (lambda: {}[PRIVATE], "KeyError"),
        (lambda: TypeAdapter(int).validate_python(PRIVATE), "ValidationError"),
        (lambda: connection.cursor().execute("SELECT %s::int", [PRIVATE]), "DataError"),
        (lambda: open(PRIVATE), "No such file"),  # noqa: PTH123, SIM115
        (in_a_group, "ValueError"),
    ],
)
def test_a_traceback_quotes_values_only_when_asked_to(ledger, form, fail, kind):
    record = record_of(fail)
    line = form(quoting=False).format(record)
    assert (kind in line, "record_of" in line, PRIVATE in line) == (True, True, False)
    assert PRIVATE in form(quoting=True).format(record)


def test_a_line_names_the_task_that_is_running_or_damaged():
    def task_in(record):
        [line] = logs.JsonFormatter(quoting=False).format(record).splitlines()
        return json.loads(line).get("task")

    task, record = uuid4(), record_of(lambda: 1 / 0)
    with current_task.for_task(task):
        assert task_in(record) == str(task)
    assert task_in(record) is None
    damage = Damaged(task, 1, "missing", "it is missing")
    assert task_in(logging.makeLogRecord({"msg": "%s", "args": (damage,)})) == str(task)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COUNTERFOIL_LOG_FORMAT", "xml"),
        ("COUNTERFOIL_LOG_EXCEPTIONS", "1"),
        ("COUNTERFOIL_RATE_LIMIT", "-1"),
        ("COUNTERFOIL_RATE_LIMIT", "5/s"),
        ("COUNTERFOIL_BROKER_URL", "redis://127.0.0.1/0?ssl_ca_certs=ca.crt"),
        ("COUNTERFOIL_BROKER_URL", "rediss://127.0.0.1/0?ssl_cert_reqs=none"),
    ],
)
def test_a_setting_that_cannot_be_honoured_stops_start_up(name, value):
    with pytest.raises(StartupError, match=name):
        read_variables({name: value})
