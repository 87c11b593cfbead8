import pytest

from tests import conftest
from tests.support.otlp import Receiver

# A server of their own, or other tests would list runs that they have no key for.
shared_home = conftest.shared_home


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.close()
