import pytest

from smythe_temporal import Swarm
from tests import conftest
from tests.memory import conftest as memory_fixtures

# A server of their own, since these tests go through every run that it has.
shared_home = conftest.shared_home
postgres_url = memory_fixtures.postgres_url
synonyms = memory_fixtures.synonyms


@pytest.fixture
def swarm(home):
    return Swarm()
