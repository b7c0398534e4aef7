import pytest

pytest.register_assert_rewrite("tests.commands.support")


@pytest.fixture
def site(tmp_path):
    from tests.commands.support import Site

    with Site(tmp_path) as site:
        yield site
