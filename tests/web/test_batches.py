import pytest

from tests.batches.parts import items
from tests.support.batches import BatchSimulator
from tests.support.graphs import eventually
from tests.web.site import api


@pytest.fixture
def sim():
    simulator = BatchSimulator()
    yield simulator
    simulator.close()


@pytest.mark.slow
async def test_a_submission_may_ask_for_batches_and_its_fork_for_none(site, worker, sim):
    sim.after_s = None
    id = await site.submit(items(2), batch=True)

    async def shows_it():
        return "Batch batch_0 of 2 calls" in (await site.http.get(f"/runs/{id}")).text

    await eventually(shows_it)
    [batch] = (await site.http.get(api(id))).json()["batches"]
    assert (batch["id"], batch["calls"]) == ("batch_0", 2)
    sim.end()
    await site.until(id, "completed")
    body = {"batch": False}
    fork = (await site.http.post(api(id, "nodes", "m", "fork"), json=body)).json()["id"]
    await site.until(fork, "completed")
    assert sim.sizes == [2] and len(sim.calls) == 4
