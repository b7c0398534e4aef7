"""Each framework's own OpenAI client, guarded, against a provider on loopback."""

import subprocess
import sys

import pytest

from tests.sdk.providers.provider import CHAT
from tests.support.processes import PROJECT
from tests.support.waiting import unique

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("framework", "cost"),
    [
        ("langchain", 151_050_000),
        ("openai_agents", 151_050_000),
        ("pydantic_ai", 151_050_000),
        ("autogen", 301_050_000),  # AutoGen drops the count of cached tokens.
    ],
)
def test_a_guard_passes_on_usage_waits_and_refusals(remote, provider, framework, cost):
    provider.script = [(429, {"retry-after-ms": "250"}, {}), (200, {}, CHAT), (400, {}, {})]
    keys = unique("answered"), unique("refused")
    given = framework, provider.url, remote.url, remote.token, remote.agent, *keys
    command = [sys.executable, "-m", "tests.sdk.providers.guarded", *given]
    subprocess.run(command, cwd=PROJECT, check=True)
    answered, refused = map(remote.run, keys)
    (failed,) = answered.events("step.failed")
    assert (failed.facts.retry_at - failed.header.at).total_seconds() == 0.25
    assert (answered.row.tokens, answered.row.cost_nanos) == (100_150, cost)
    assert (refused.row.status, provider.requests) == ("failed", 3)
