import socket

import pytest


@pytest.fixture
def closed_port():
    """Held but not listened on, so that no other test's server can take it meanwhile."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
