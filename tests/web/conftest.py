import httpx2
import pytest

from smythe_temporal.storage.tokens import ROLES, Grant, Tokens
from smythe_temporal.web import app as web_app
from smythe_temporal.web.app import create_app, listen, serving
from smythe_temporal.web.service import Service
from tests.web.site import TEMPORAL_UI, Site


@pytest.fixture(scope="session")
def application():
    """Built once, since FastAPI takes longer over that than most tests do."""
    return create_app(Service(None, None, None, codec_origin=TEMPORAL_UI))


@pytest.fixture
async def site(application, connection, swarm, run_id, monkeypatch):
    """The service on a real socket, with no worker. Its tenant is the test's own."""
    service = Service(connection, swarm, Tokens(connection.settings.database()))
    service.codec_origin = TEMPORAL_UI
    application.state.service = service
    monkeypatch.setattr(web_app, "create_app", lambda _: application)
    listener = listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    _, secret = await service.tokens.create(Grant(name="ana", tenant=run_id, roles=list(ROLES)))
    headers = {"Authorization": f"Bearer {secret}"}
    async with (
        serving(service, listener),
        httpx2.AsyncClient(base_url=url, headers=headers, timeout=60) as http,
    ):
        yield Site(service, http, url, run_id, secret)


@pytest.fixture
async def worker(swarm):
    async with swarm.worker(drain_s=0):
        yield
