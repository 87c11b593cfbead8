"""A list's time as the namespace grows: python -m benchmarks.lists [RUNS...]

Half of the runs that are added are the listed tenant's old ones, and half are other tenants', of
which a tenth stay open. Each is a real execution on the embedded server, with no worker.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from statistics import median

from smythe_temporal.client.directory import OVERLAP, Directory
from smythe_temporal.client.inventory import for_each
from smythe_temporal.client.listing import list_runs
from smythe_temporal.runtime.connection import Connection, connect
from smythe_temporal.runtime.settings import Settings
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.spec.state import SUMMARY_MEMO, RunState
from tests.support.product import FOREIGN

ROUNDS, PAGE, OWN_OPEN = 7, 50, 10


async def add(connection: Connection, numbers: range) -> None:
    async def one(number: int) -> None:
        tenant = f"other-{number % 100}" if number % 2 else "acme"
        state = RunState(id=f"run-{number}", tenant=tenant, name=f"Project {number}")
        handle = await connection.client.start_workflow(
            WORKFLOW_TYPE,
            {"workflow": "acquisition", "tenant": tenant},
            id=state.id,
            task_queue="nobody",
            memo={SUMMARY_MEMO: state},
        )
        if number >= 2 * OWN_OPEN and number % 20 != 1:
            await handle.terminate()

    await for_each(numbers, one)


async def milliseconds(work: Callable[[], Awaitable[object]], rounds: int = ROUNDS) -> str:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        await work()
        times.append(time.perf_counter() - start)
    return f"{median(times) * 1000:,.0f} ms"


async def main(sizes: list[int]) -> None:
    async with connect(Settings.from_environment()) as connection:
        directory = Directory(connection)
        for before, size in zip([0, *sizes], sizes, strict=False):
            await add(connection, range(before, size))
            await asyncio.sleep(OVERLAP.total_seconds() + 5)  # until they are old
            figures = {
                "indexing them": await milliseconds(directory.catch_up, 1),
                "a page": await milliseconds(lambda: directory.find("acme", limit=PAGE)),
                "the inbox": await milliseconds(lambda: directory.open_runs("acme")),
                "a search in vain": await milliseconds(lambda: directory.find("acme", None, "zzz")),
                "with no index": await milliseconds(lambda: list_runs(connection, "cancelled"), 1),
            }
            print(f"{size:,} runs:", "; ".join(map(" ".join, figures.items())), flush=True)


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith(FOREIGN)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ |= {"SMYTHE_HOME": home, "TEMPORAL_CONFIG_FILE": f"{home}/none.toml"}
        asyncio.run(main([int(each) for each in sys.argv[1:]] or [200, 3000]))
