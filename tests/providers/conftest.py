import os
from functools import cache

import pytest

from tests.providers.server import Server
from tests.providers.wires import KEY, WIRES


@pytest.fixture(autouse=True)
def no_accounts(monkeypatch):
    """Nothing in the developer's environment may send a test to a real provider."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_", "AZURE_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def running_server():
    server = Server()
    yield server
    server.close()


@pytest.fixture
def server(running_server):
    running_server.reset()
    return running_server


@pytest.fixture(scope="session")
def connect(running_server):
    """One provider object serves every test, each of which has an event loop of its own."""
    return cache(lambda name: WIRES[name].provider(api_key=KEY, base_url=running_server.url))


@pytest.fixture(params=WIRES)
def name(request):
    return request.param


@pytest.fixture
def wire(name):
    return WIRES[name]


@pytest.fixture
def provider(name, connect):
    return connect(name)
