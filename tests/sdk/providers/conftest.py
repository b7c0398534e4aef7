import pytest

from tests.sdk.providers.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
