"""From a provider's first token to a watcher in another process: python -m benchmarks.streaming"""

import asyncio
import os
import tempfile
import time
from contextlib import aclosing
from pathlib import Path
from statistics import median

from smythe_temporal import ExecutionGraph, Node, Swarm
from tests.support.graphs import eventually
from tests.support.product import Product
from tests.support.typist import Typist, typing

RUNS = 30


async def first_token_s(typist: Typist) -> float:
    calls = typist.calls
    handle = await Swarm().start_async(
        ExecutionGraph(nodes=[Node(id="a")]), stream=True, detach=True
    )

    async def reply() -> None:
        await eventually(lambda: typist.calls > calls)
        await asyncio.sleep(0.1)  # as quick as a provider's first token comes
        typist.type("First")

    replying, delay = asyncio.create_task(reply()), 0.0
    async with aclosing(handle.events()) as events:
        async for event in events:
            if event.type == "text":
                delay = time.monotonic() - typist.sent_at[-1]
                typist.type(None)
    await replying
    return delay


async def main(folder: Path) -> None:
    async with typing() as typist:
        product = Product(folder, typist)
        try:
            await asyncio.to_thread(product.cluster)
            shared = {
                "SMYTHE_STORE": f"{folder}/store",
                "SMYTHE_DATABASE": f"sqlite:///{folder}/db",
            }
            product.env |= {**shared, "SMYTHE_HOME": f"{folder}/worker"}
            os.environ.update(product.env, SMYTHE_HOME=f"{folder}/watcher")
            await asyncio.to_thread(product.worker)
            first, *rest = [1000 * await first_token_s(typist) for _ in range(RUNS)]
        finally:
            product.crash()
    print(f"First run {first:.0f} ms; then median {median(rest):.0f} ms, worst {max(rest):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
