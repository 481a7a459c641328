import pytest

from tests.audit.record import live_through
from tests.deployment import eventually, scratch_database


@pytest.fixture(scope="session")
def recorded(deploy):
    """A deployment that has run, and whose worker has stopped."""
    with deploy() as deployment:
        live_through(deployment)
        eventually(lambda: deployment.records(deployment.topics.windows, "default/scattered"))
        deployment.workers[0].stop()
        yield deployment


@pytest.fixture
def copy(recorded, servers):
    """The URL of a copy of that deployment's database, to damage."""
    recorded.database.engine.dispose()
    with scratch_database(servers["CTXSTREAM_DATABASE_URL"], recorded.database.engine.url.database) as url:
        yield url


@pytest.fixture
def empty(servers):
    with scratch_database(servers["CTXSTREAM_DATABASE_URL"]) as url:
        yield url
