"""What a turn of a tool loop costs, early and late in 500: python -m benchmarks.tool_loop

The worker is this process. Its CPU time is what the engine and the SDKs take, and leaves out the
simulator and Temporal's server. A turn's time on the clock takes those in.
"""

import asyncio
import gc
import json
import os
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from smythe_temporal import Swarm, tool
from tests.support.graphs import graph, node
from tests.support.product import environment, kill_all_in
from tests.support.simulator import Simulator

TURNS, WINDOW, RESULT_BYTES = 500, 40, 200


class Looper(Simulator):
    """Keeps only the last request, or the collector's work on them all would be the worker's."""

    cpu_s = 0.0

    async def _answer(self, request):
        self.calls.clear()
        answer = await super()._answer(request)
        self.cpu_s = time.thread_time()
        return answer


async def turns_of(simulator: Looper, count: int) -> list[tuple[float, float]]:
    """Returns each turn's CPU time and its time on the clock, in ms."""
    marks = []

    async def look(page: int) -> str:
        """Read a page."""
        marks.append((time.process_time() - simulator.cpu_s, time.perf_counter()))
        return f"Page {page}. ".ljust(RESULT_BYTES, "x")

    script = {"id": "loop", "tools": [["look", {"page": n}] for n in range(count + 1)]}
    simulator.brain = lambda request: script
    agent = {"persona": "You read pages.", "tools": ["look"]}
    work = graph(node("loop", agent=agent, max_tool_iterations=count + 1))
    await Swarm(tools=[tool(look, read_only=True)], max_budget_usd=1000).execute_async(work)
    assert len(marks) == count + 1
    return [(1000 * (b[0] - a[0]), 1000 * (b[1] - a[1])) for a, b in pairwise(marks)]


def encoding_ms(request: dict) -> float:
    """The least that any client spends on a request of this size."""
    started = time.thread_time()
    for _ in range(20):
        json.dumps(request).encode()
    return 1000 * (time.thread_time() - started) / 20


async def main(folder: Path) -> None:
    simulator = Looper()
    simulator.cache.is_on = False  # it would hash each whole request, on the clock
    os.environ.update(environment(folder, simulator))
    try:
        await turns_of(simulator, 5)  # so that no import is counted
        gc.freeze()  # both as the command line does
        gc.set_threshold(10_000, 3, 1)
        turns = await turns_of(simulator, TURNS)
    finally:
        simulator.close()
    print(f"| A turn of a tool loop, ms | First {WINDOW} | Last {WINDOW} of {TURNS} | Ratio |")
    print("| --- | --- | --- | --- |")
    rows = [("worker's CPU, median", 0, median), ("worker's CPU, mean", 0, mean)]
    for title, column, average in [*rows, ("on the clock, median", 1, median)]:
        first, last = (average(x[column] for x in y) for y in (turns[:WINDOW], turns[-WINDOW:]))
        print(f"| {title} | {first:.1f} | {last:.1f} | {last / first:.2f} |")
    request = simulator.calls[-1].request
    size = len(json.dumps(request)) / 1000
    print(
        f"\nThe last request has {size:.0f} kB, and takes {encoding_ms(request):.1f} ms to encode."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        try:
            asyncio.run(main(Path(home)))
        finally:
            kill_all_in(Path(home))
