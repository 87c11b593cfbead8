"""What a turn of a MemoryAgent takes besides its model: python benchmarks/recall_turns.py"""

import asyncio
import os
import tempfile
import time
from statistics import median

from smythe_temporal import MemoryAgent, OfflineProvider

TURNS = 30


async def main() -> None:
    started = time.perf_counter()
    async with MemoryAgent(OfflineProvider()) as agent:
        print(f"opening, with the embedded server: {time.perf_counter() - started:.1f} s")
        first_text, whole, cpu = [], [], time.process_time()
        for number in range(TURNS):
            started = time.perf_counter()
            stream = agent.stream_text(f"Parcel {number} has come.", session_id=f"s{number % 3}")
            times = [time.perf_counter() - started async for _ in stream]
            first_text.append(times[0])
            whole.append(time.perf_counter() - started)
    print(
        f"median of {TURNS} turns: first text {1000 * median(first_text):.0f} ms, "
        f"in memory {1000 * median(whole):.0f} ms; "
        f"mean CPU time here {1000 * (time.process_time() - cpu) / TURNS:.0f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["SMYTHE_HOME"] = home
        asyncio.run(main())
