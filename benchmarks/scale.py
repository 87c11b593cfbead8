"""What grows with size: python -m benchmarks.scale [nodes] [map] [fleet] [waiting]"""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
from temporalio.client import Client

from benchmarks import workloads
from tests.support.graphs import gate, node, until
from tests.support.product import Product
from tests.support.simulator import Simulator

START_A_SERVER = """
import pathlib, socket, tempfile, time
from smythe_temporal.runtime import embedded
lease = embedded.join(pathlib.Path(tempfile.mkdtemp(dir=".")).absolute())
while socket.socket().connect_ex(("127.0.0.1", lease.port)):
    time.sleep(0.01)
import temporalio.client, temporalio.worker
"""


@contextmanager
def fresh() -> Iterator[tuple[Product, Simulator]]:
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder), sim := Simulator())
        try:
            yield product, sim
        finally:
            product.crash()
            sim.close()


def per_step(name: str, nodes_for) -> None:
    costs = []
    for count in (1000, 10_000):
        with fresh() as (product, sim):
            (product.folder / "g.yaml").write_text(json.dumps({"nodes": nodes_for(count)}))
            run = product.start("run", "g.yaml", "--concurrency", 64)
            _, status, usage = os.wait4(run.pid, 0)
            assert status == 0 and len(sim.calls) == count, run.log()[-2000:]
            costs.append(1000 * sim.makespan / count)
            print(f"{name}, {count}: {costs[-1]:.1f} ms each, {usage.ru_maxrss // 1024} MB")
    print(f"{name}: {costs[1] / costs[0]:.2f} times as much each")


def nodes() -> None:
    per_step("nodes", lambda count: workloads.side_by_side(count).nodes())


def map() -> None:
    each = {"id": "m", "kind": "map", "each": node("item")}
    per_step("map", lambda count: [{**each, "over": [f"item {n}" for n in range(count)]}])


def start_times() -> list[list[str]]:
    """Each round has a new home. `status` finds the server that the run has left up."""
    times = defaultdict(list)

    def take(name: str, product: Product, *args: str, **options: str) -> None:
        started = time.monotonic()
        product.ok(*args, **options)
        times[name].append(time.monotonic() - started)

    for _ in range(3):
        with fresh() as (product, _):
            take("`--help`", product, "--help")
            bare = "starting a server and importing `temporalio`, and no more"
            take(bare, product, "-c", START_A_SERVER, command=sys.executable)
        with fresh() as (product, _):
            run = ["run", product.graph([{"id": "a"}]), "--model", "offline", "--id", "r"]
            take("an offline `run` of one node, with no server up", product, *run)
            take("`status` of that run, with the server up", product, "status", "r")
    rows = [[name, f"{median(each):.2f}"] for name, each in times.items()]
    return [["From start to exit", "Seconds"], *rows]


def submit(address: str, count: int, graph: list[dict], wait: bool) -> None:
    async def main() -> None:
        client, slots = await Client.connect(address), asyncio.Semaphore(20)

        async def one(id: str) -> None:
            async with slots:
                request = {"graph": {"nodes": graph}}
                run = await client.start_workflow("SmytheRun", request, id=id, task_queue="smythe")
            if wait:
                await run.result()

        await asyncio.gather(*(one(f"run-{number}") for number in range(count)))

    asyncio.run(main())


def cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def fleet() -> None:
    with fresh() as (product, sim):
        address = product.cluster()
        workers = [psutil.Process(product.worker().pid) for _ in range(2)]
        before, started = cpu_s(workers), time.monotonic()
        submit(address, 200, workloads.in_line(10, 1).nodes(), wait=True)
        seconds, steps = time.monotonic() - started, len(sim.calls)
        print(f"200 runs of ten 1 s calls on two workers: {seconds:.1f} s, {steps} calls")
        spent = {"workers": cpu_s(workers) - before, "server": cpu_s(product.servers())}
        print(
            ", ".join(
                f"{name} {1000 * s / steps:.1f} ms of CPU a step" for name, s in spent.items()
            )
        )
        disk = sum(file.stat().st_size for file in (product.home / "server").iterdir())
        memory = max(each.memory_info().rss for each in workers)
        print(f"{memory // 2**20} MB a worker; {disk / steps / 1000:.1f} kB of database a step")


def waiting() -> None:
    with fresh() as (product, _):
        address, worker = product.cluster(), psutil.Process(product.worker().pid)
        submit(address, 1000, [gate("ok")], wait=False)

        def listed() -> int:
            time.sleep(5)
            return len(product.json("list", "--status", "waiting"))

        until(lambda: listed() == 1000, 600)
        time.sleep(10)
        before = cpu_s([worker])
        time.sleep(20)
        share, memory = (cpu_s([worker]) - before) / 20, worker.memory_info().rss // 2**20
        started = time.monotonic()
        product.ok("list")
        print(f"1,000 runs at gates: the worker uses {share:.1%} of a core and {memory} MB")
        print(f"`list` takes {time.monotonic() - started:.2f} s")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (nodes, map, fleet, waiting)}
    for name in sys.argv[1:] or parts:
        parts[name]()
