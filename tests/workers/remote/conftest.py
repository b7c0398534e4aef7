import importlib
import os

import pytest

from tests.support.waiting import unique


@pytest.fixture(scope="session")
def code(target):
    """The shop's steps and tools, in this very process."""
    os.environ["TEST_TARGET"] = target.url
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_SUFFIX", unique(""))
        return importlib.import_module("tests.support.shop")
