"""A run's id answers only for the documents that the run took in."""

import pytest

from smythe_temporal import BadInput
from smythe_temporal.client import submission
from tests.support.graphs import gate, graph, node, waiting_at

WORK = graph(node("a", docs=True))


@pytest.fixture
def room(tmp_path):
    (tmp_path / "lease.txt").write_text("The rent is $100.")
    (tmp_path / "link.txt").symlink_to(tmp_path.parent)
    return tmp_path


@pytest.mark.parametrize("history", ["kept", "dropped"])
async def test_a_changed_folder_is_refused(swarm, sim, room, run_id, history, monkeypatch):
    async def nothing(*_):
        return []

    async def refused(why):
        with pytest.raises(BadInput, match=f"{why}.*--reuse {run_id}"):
            await swarm.execute_async(WORK, docs=room, id=run_id)

    await swarm.execute_async(WORK, docs=room, id=run_id)
    if history == "dropped":
        monkeypatch.setattr(submission, "executions_of", nothing)
    (room / "lease.txt").write_text("The rent is $999.")
    await refused("'lease.txt' differs")
    (room / "lease.txt").rename(room / "z.txt")
    await refused("'lease.txt' is gone")
    (room / "lease.txt").write_text("The rent is $100.")
    await refused("'z.txt' is new")
    (room / "z.txt").unlink()
    assert (await swarm.execute_async(WORK, docs=room, id=run_id)).output == "<a> done"
    assert len(sim.calls) == 1


@pytest.mark.parametrize("by_name", [False, True])
async def test_an_open_run_is_refused_too(swarm, room, run_id, by_name):
    work, docs = graph(gate("ok")), {"lease.txt": room / "lease.txt"} if by_name else room
    await waiting_at(await swarm.start_async(work, docs=docs, id=run_id), "ok")
    await swarm.start_async(work, docs=docs, id=run_id, detach=True)
    (room / "lease.txt").write_text("The rent is $999.")
    with pytest.raises(BadInput, match="--reuse"):
        await swarm.start_async(work, docs=docs, id=run_id)
