import pytest

pytest.register_assert_rewrite("tests.console.cli.support")


@pytest.fixture
def site(tmp_path):
    from tests.console.cli.support import Site

    with Site(tmp_path) as site:
        yield site
