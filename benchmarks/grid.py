"""What the grid's requests cost `serve`: python -m benchmarks.grid [ROWS] [KB]

A real run reads ROWS fictional contracts of KB kilobytes each into six columns. The times are CPU
time, which other work on the machine hardly changes.
"""

import random
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import httpx2
import psutil

from benchmarks.scale import fresh
from tests.support.abstracter import write
from tests.support.graphs import gate
from tests.web.browser import serve
from tests.web.contracts import TABLE, contract, reader

ROUNDS = 4


def contracts(folder: Path, rows: int, kb: int) -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioulnrst", k=chance.randint(3, 9))) for _ in range(3000)]
    for number in range(rows):
        cap, days = f"{chance.randrange(1, 5000) * 1000:,}", chance.randrange(1, 365)
        terms = ["Consent", cap, days, f"{chance.randrange(2028, 2040)}-06-30", "open", "Ohio"]
        rest = (" ".join(chance.choices(words, k=14)) + "." for _ in range(10 * kb))
        write(folder, {f"c{number}.txt": "\n".join([contract(f"no. {number}", terms), *rest])})


def main(rows: int = 5000, kb: int = 10) -> None:
    def wait_until(reached: Callable[[], bool]) -> None:
        while not reached():
            assert run.poll() is None, run.log()[-2000:]
            time.sleep(1)

    def tell(name: str, route: str, body: object = None, **query: object) -> str:
        process, times = psutil.Process(server.pid), []
        for _ in range(ROUNDS):
            before = sum(process.cpu_times()[:2])
            answer = http.request("POST" if body else "GET", route, params=query, json=body)
            times.append(sum(process.cpu_times()[:2]) - before)
            answer.raise_for_status()
        print(f"{name}: {times[0]:.2f} s, then {median(times[1:]):.2f} s", flush=True)
        return answer.text

    with fresh() as (product, sim):
        sim.brain = reader(sim, **{max(f"c{n}" for n in range(rows)): {"hold": 0}})
        contracts(product.folder / "room", rows, kb)
        graph = product.graph([TABLE, gate("signoff", ["contracts"])])
        server, url, link = serve(product)
        token = {"Authorization": f"Bearer {link.partition('#')[2]}"}
        http = httpx2.Client(base_url=f"{url}/runs/big", headers=token, timeout=600)
        options = ["--id", "big", "--budget", 1000, "--concurrency", 64]
        run = product.start("run", graph, "--docs", "room", *options)

        wait_until(lambda: run.log().count(".txt: completed") >= rows - 1)
        tell("open it with one row to go", "table")
        sim.release()
        wait_until(lambda: "approve big signoff" in run.log())
        [version, *_] = re.findall(r'data-version="(\w+)"', tell("open it finished", "table"))
        tell("open its gate", "gates/signoff")
        seen = {"node": "contracts", "seen": version}
        tell("turn a page", "table/rows", start=50, **seen)
        tell("sort by amount", "table/rows", sort="liability_cap", order="ascending", **seen)
        tell("sort by text", "table/rows", sort="governing_law", order="ascending", **seen)
        tell("filter", "table/rows", **{"in.notice_days": "> 1"}, **seen)
        tell("search", "table/rows", find="ohio", **seen)
        tell("open a cell", "table/cell", item="c1.txt", column="liability_cap", **seen)
        tell("check a value", "table/check", {"cells": {"c1.txt/liability_cap": "5k"}}, **seen)
        started, edit = time.monotonic(), {"cells": {"c1.txt/liability_cap": "5k"}}
        gate_route = f"{url}/api/v1/runs/big/gates/signoff"
        http.post(gate_route, json={"decision": "approve", **edit}).raise_for_status()
        print(f"approve with a correction: {time.monotonic() - started:.1f} s on the clock")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
