"""One Chromium, one service and one worker for all of these tests, each in a tenant of its own.

Screenshots land in a test's folder: run with --basetemp=FOLDER to look at them.
"""

import os
import secrets
from contextlib import AsyncExitStack, contextmanager

import httpx2
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from smythe_temporal import Swarm
from smythe_temporal.runtime.connection import connect
from smythe_temporal.storage.tokens import ROLES, Grant, Tokens
from smythe_temporal.web.app import listen, serving
from smythe_temporal.web.service import Service
from tests.support.product import FOREIGN, environment
from tests.support.programs import chromium
from tests.support.simulator import Simulator
from tests.web.browser import QUIET
from tests.web.pages.visitor import PATIENCE_MS, Visitor
from tests.web.site import Site


@contextmanager
def pointed_at(home, sim):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(FOREIGN)]:
            patch.delenv(name)
        for name, value in environment(home, sim).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def sim():
    simulator = Simulator()
    yield simulator
    simulator.close()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium(), args=QUIET)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def served(shared_home, sim):
    async with AsyncExitStack() as stack:
        with pointed_at(shared_home, sim):
            swarm = Swarm(task_queue=f"queue-{secrets.token_hex(4)}")
            connection = await stack.enter_async_context(connect(swarm.settings))
            await stack.enter_async_context(swarm.worker(drain_s=0))
        service = Service(connection, swarm, Tokens(swarm.settings.database()))
        listener = listen("127.0.0.1", 0)
        await stack.enter_async_context(serving(service, listener))
        yield service, f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest_asyncio.fixture(loop_scope="session")
async def site(served, shared_home, sim, run_id):
    service, url = served
    sim.hold_again()
    _, secret = await service.tokens.create(Grant(name="ana", tenant=run_id, roles=list(ROLES)))
    headers = {"Authorization": f"Bearer {secret}"}
    with pointed_at(shared_home, sim):
        async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=60) as http:
            yield Site(service, http, url, run_id, secret)


@pytest_asyncio.fixture(loop_scope="session")
async def ana(browser, site, tmp_path):
    """She has every role. The test fails if a page errs, breaks its policy or asks another host."""
    context = await browser.new_context(base_url=site.url, viewport={"width": 1200, "height": 850})
    context.set_default_timeout(PATIENCE_MS)
    faults, own = [], (site.url, "data:")
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    context.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent))
    visitor = Visitor(await context.new_page(), site, tmp_path)
    visitor.page.on("dialog", lambda dialog: dialog.accept())
    await visitor.become("ana")
    yield visitor
    await context.close()
    assert not faults
