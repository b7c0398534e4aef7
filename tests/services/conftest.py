import pytest

from tests.services.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
