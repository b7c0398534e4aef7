import pytest

from examples.tests.local_stripe import LocalStripe
from examples.tests.scripted_model import ScriptedModel


@pytest.fixture(autouse=True)
def _own_outbox(tmp_path, monkeypatch):
    monkeypatch.setenv("EXAMPLES_OUTBOX", str(tmp_path / "outbox.txt"))


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch:
        for name, value in model.environment.items():
            patch.setenv(name, value)
        yield model


@pytest.fixture(scope="session")
def local_stripe():
    with LocalStripe() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server
