import asyncio
import os
import secrets

import pytest

from smythe_temporal import Swarm
from smythe_temporal.client.blocking import DRIVER
from smythe_temporal.engine import workflow
from smythe_temporal.runtime import embedded, worker
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.settings import Settings
from tests.support.product import FOREIGN, Product, environment, kill_all_in
from tests.support.simulator import Simulator


@pytest.fixture(autouse=True)
def _search_by_words(monkeypatch):
    """So that no test waits for a model to download."""
    monkeypatch.setenv("SMYTHE_RERANK", "off")


@pytest.fixture(autouse=True)
def _no_ocr(monkeypatch):
    """A page takes seconds, so a scan is a gap in every test that does not ask for OCR."""
    monkeypatch.setenv("SMYTHE_OCR", "off")


@pytest.fixture
def sim():
    simulator = Simulator()
    yield simulator
    simulator.close()


@pytest.fixture
def app(tmp_path, sim):
    """The command line, with a server of its own."""
    product = Product(tmp_path, sim)
    yield product
    product.crash()


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "server").mkdir()
    lease = embedded.join(home / "server")
    lease.stand()  # as `server` does, since many tests use a stock client
    yield home
    kill_all_in(home)
    lease.release()


@pytest.fixture
async def home(shared_home, sim, monkeypatch):
    """Points this process at the simulator and at one embedded server that tests share."""
    for name in [name for name in os.environ if name.startswith(FOREIGN)]:
        monkeypatch.delenv(name)
    for name, value in environment(shared_home, sim).items():
        monkeypatch.setenv(name, value)
    yield shared_home
    sim.release()
    drivers = [task for task in asyncio.all_tasks() if task.get_name() == DRIVER]
    for task in drivers:
        task.cancel()
    await asyncio.gather(*drivers, return_exceptions=True)


@pytest.fixture
def swarm(home):
    return Swarm(task_queue=f"queue-{secrets.token_hex(4)}")


@pytest.fixture
async def connection(home):
    async with connect(Settings.from_environment()) as connection:
        yield connection


@pytest.fixture
def run_id():
    return f"test-{secrets.token_hex(4)}"


@pytest.fixture
def continuing(monkeypatch):
    """Continues as new every few steps."""
    monkeypatch.setattr(workflow, "MAX_EVENTS", 16)


SLOW_WAYS = [pytest.param(way, marks=pytest.mark.slow) for way in ("replayed", "continued")]


@pytest.fixture(params=["cached", *SLOW_WAYS])
def every_way(request, monkeypatch):
    """As usual; with the workflow cache off, so that every task replays; and continuing as new."""
    if request.param == "replayed":
        monkeypatch.setitem(worker.TUNING, "max_cached_workflows", 0)
    if request.param == "continued":
        request.getfixturevalue("continuing")
