import contextlib

import pytest

from tests.store.harness import OnEngines, Store


@pytest.fixture(params=["embedded", "engines"], scope="session")
def engine(request):
    """Makes a Store from a folder."""
    if request.param == "embedded":
        return Store
    victoria, postgres = request.getfixturevalue("victoria"), request.getfixturevalue("postgres")
    return lambda *given, **more: OnEngines(victoria, postgres, *given, **more)


@pytest.fixture
def store(engine, tmp_path):
    with contextlib.closing(engine(tmp_path / "data")) as store:
        yield store
