"""How long a recall takes among many entries of one tenant, without embeddings.

python benchmarks/recall_speed.py CONVERSATIONS_FOLDER [--entries N] [--database URL]

The conversations are repeated, each time a week later, so every word of a question is in at
least as many entries as there are repeats. A database that is filled already is used as it is.
"""

import argparse
import asyncio
import tempfile
import time
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from recall import conversations

from smythe_temporal.memory.api import Memory

SCOPE = "recall-speed-benchmark"


async def fill(memory: Memory, turns: list[dict[str, Any]], entries: int) -> None:
    events = (
        {
            "op": "create_event",
            "text": turn["text"],
            "at": datetime.fromisoformat(turn["at"]) + timedelta(weeks=repeat),
        }
        for repeat in count()
        for turn in turns
    )
    wanted, started = islice(events, entries), time.perf_counter()
    while batch := list(islice(wanted, 5000)):
        await memory.apply(batch, SCOPE)
    print(f"stored {entries:,} entries in {time.perf_counter() - started:.0f} s")


async def measure(folder: Path, entries: int, database: str) -> None:
    memory, found = Memory(database=database), conversations(folder)
    if not await memory.entries(SCOPE, limit=1):
        await fill(memory, [turn for each in found for turn in each["turns"]], entries)
    times, cpu = [], time.process_time()
    for question in (question for each in found for question in each["questions"]):
        started = time.perf_counter()
        await memory.recall(question["question"], SCOPE)
        times.append(1000 * (time.perf_counter() - started))
    print(
        f"{len(times)} recalls: median {median(times):.1f} ms, "
        f"95th percentile {quantiles(times, n=20)[-1]:.1f} ms, "
        f"mean CPU time here {1000 * (time.process_time() - cpu) / len(times):.1f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--database", help="a SQL URL; by default a temporary SQLite file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        url = options.database or f"sqlite:///{scratch}/memory.db"
        asyncio.run(measure(options.folder, options.entries, url))
