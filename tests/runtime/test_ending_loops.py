"""A program may end its event loop whenever it likes."""

import sys

import pytest

from tests.support.graphs import gate, node, until

LEFT_RUNNING = """
import asyncio, pathlib
from smythe_temporal import Swarm, load_graph

async def main():
    await Swarm().start_async(load_graph("graph.yaml"), id="left")
    while not pathlib.Path("leave").exists():
        await asyncio.sleep(0.05)
    print("leaving", flush=True)

asyncio.run(main())
"""


@pytest.mark.slow
def test_a_loop_that_ends_under_a_run_keeps_the_call_in_flight(app, sim):
    app.graph([node("slow", sim={"hold": 0}), node("after", ["slow"])])
    program = app.start("-c", LEFT_RUNNING, command=sys.executable)
    until(lambda: sim.calls)
    (app.folder / "leave").touch()
    until(lambda: "leaving" in program.log())
    sim.release()
    assert (program.wait(60), program.log()) == (0, "leaving\n")
    assert app.json("resume", "left")["status"] == "completed"
    assert sim.counts == {"slow": 1, "after": 1}


IMPATIENT = """
import asyncio
from smythe_temporal import Swarm

async def main(seconds):
    handle = await Swarm().reopen("left", detach=True)
    asking = [asyncio.create_task(handle.status()) for _ in range(2)]
    await asyncio.sleep(seconds)
    asking[0].cancel()

for milliseconds in range(0, 150, 10):
    asyncio.run(main(milliseconds / 1000))
"""


@pytest.mark.slow
def test_a_status_that_is_cut_short_lets_the_program_end(app):
    app.cluster()
    worker = app.worker()
    nodes = [*(node(f"n{n}") for n in range(20)), gate("signoff", ["n0"])]
    app.ok("run", app.graph(nodes), "--id", "left", "--detach")
    until(lambda: app.open_gates("left"))
    worker.terminate()
    worker.wait()
    done = app.call("-c", IMPATIENT, command=sys.executable, seconds=60)
    assert (done.returncode, done.stderr) == (0, "")
