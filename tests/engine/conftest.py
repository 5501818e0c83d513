import pytest

from sklearn_gpu import engine


@pytest.fixture(autouse=True)
def fresh_plugin():
    engine.report(clear=True)
    yield
    assert not engine.is_enabled()
