import pytest

from smythe_temporal import MCPToolRuntime
from tests.tools.servers import TOKEN


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", TOKEN)


@pytest.fixture
async def runtime():
    runtime = MCPToolRuntime()
    yield runtime
    await runtime.aclose()
