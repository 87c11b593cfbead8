"""This engine beside its peers, through the real SDK and one simulator: make bench"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from subprocess import Popen

from benchmarks import chart, workloads
from benchmarks.workloads import Workload
from smythe_temporal.runtime.binary import temporal_binary
from smythe_temporal.runtime.embedded import TUNING
from tests.support.graphs import DATA, until
from tests.support.product import Product
from tests.support.simulator import Simulator

OURS = "smythe-temporal"
PEERS = {"smythe": "smythe", "LangGraph": "langgraph", "DBOS": "dbos", "Plain Temporal": "temporal"}
FLOOR = "Plain, tuned"
"""The plain loop on a server tuned like ours: what Temporal itself costs, with instant calls."""
UNITS = {"chain": "ms a step", "burst": "ms a step"}


class Trial:
    def __init__(self, folder: Path, engine: str, workload: Workload, python: str) -> None:
        self.sim, self._engine, self._workload, self._python = Simulator(), engine, workload, python
        self.product = Product(folder, self.sim)
        self.product.env["TEMPORAL_BINARY"] = str(temporal_binary())
        self.product.env["TEMPORAL_TUNING"] = " ".join(TUNING if engine == FLOOR else ())
        (folder / "graph.yaml").write_text(json.dumps({"nodes": workload.nodes()}))

    def start(self) -> Popen:
        slots = self._workload.concurrency
        if self._engine == OURS:
            return self.product.start("run", "graph.yaml", "--id", "run", "--concurrency", slots)
        script = Path(__file__).parent / "peers" / f"on_{PEERS.get(self._engine, 'temporal')}.py"
        return self.product.start(script, "graph.yaml", slots, command=self._python)

    def finish(self) -> None:
        process = self.start()
        assert process.wait(600) == 0, process.log()[-3000:]
        assert self.sim.counts.keys() == self._workload.seconds.keys()


@contextmanager
def trial(engine: str, workload: Workload, python: str) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        each = Trial(Path(folder), engine, workload, python)
        try:
            yield each
        finally:
            each.product.crash()
            each.sim.close()


def timed(engine: str, workload: Workload, python: str) -> float:
    with trial(engine, workload, python) as run:
        run.finish()
        assert len(run.sim.calls) == len(workload.seconds)
        assert run.sim.peak_in_flight <= workload.concurrency
        return workload.score(run.sim.makespan)


def repeated_after_a_kill(engine: str, python: str) -> str:
    """Each call takes a different time, so that none is just ending when the kill comes."""
    seconds = {f"n{n}": 0.5 + n % 7 / 10 for n in range(64)}
    with trial(engine, Workload(seconds, {}, 8), python) as run:
        run.start()
        until(lambda: len(run.sim.calls) >= 36, 120)
        run.product.crash()
        run.finish()
        return str(len(run.sim.calls) - len(seconds))


def spread(scores: list[float], places: int) -> str:
    return f"{median(scores):.{places}f} ({min(scores):.{places}f}-{max(scores):.{places}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python of a virtualenv with peers/requirements.txt")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="workloads")
    parser.add_argument("--dags", type=Path, default=DATA / "dags")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    given = parser.parse_args()
    engines = [OURS, *(PEERS if given.peers else ())]
    columns = [*engines, *([FLOOR] if given.peers else ())]
    rows, results = [["Workload", *columns], ["---"] * (len(columns) + 1)], {}
    for name, workload in workloads.standard(given.dags).items():
        if given.only is None or name in given.only:
            title = f"{name}, {UNITS.get(name, 'times the bound')}"
            scores = results[title] = {each: [] for each in (columns if name in UNITS else engines)}
            for engine in [*scores] * given.rounds:
                scores[engine].append(timed(engine, workload, given.peers))
                print(f"{title}: {engine} {scores[engine][-1]:.3f}", file=sys.stderr)
            places = 1 if name in UNITS else 3
            rows.append([title, *(spread(each, places) for each in scores.values())])
    if given.only is None or "kill" in given.only:
        repeats = [repeated_after_a_kill(engine, given.peers) for engine in engines]
        rows.append(["calls repeated after kill -9, with 8 in flight", *repeats])
    table = "".join(f"| {' | '.join(row)} |{' |' * (len(rows[0]) - len(row))}\n" for row in rows)
    given.out.mkdir(parents=True, exist_ok=True)
    (given.out / "speed.md").write_text(table)
    (given.out / "speed.svg").write_text(chart.bars(results, OURS))
    print(table)


if __name__ == "__main__":
    main()
