"""This engine beside its peers, through the real SDK and one simulator: make bench"""

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from subprocess import Popen

from benchmarks import chart, scale, tables, workloads
from benchmarks.workloads import Workload
from smythe_temporal.runtime.binary import temporal_binary
from smythe_temporal.runtime.embedded import SERVER_ENVIRONMENT, TUNING
from tests.support.graphs import DATA, until
from tests.support.product import Product
from tests.support.simulator import Simulator

OURS = "smythe-temporal"
PEERS = {"smythe": "smythe", "LangGraph": "langgraph", "DBOS": "dbos", "Plain Temporal": "temporal"}
FLOOR = "Plain, tuned"
"""The plain loop on a server tuned like ours: what Temporal itself costs, with instant calls."""
UNITS = {"chain": "ms a step", "burst": "ms a step"}
TARGETS = {"fanout": 1.03, "lopsided": 1.03, "recorded": 1.008}
MOST_GROWTH = 1.2
CLOSE_ROUNDS = 3
"""For ours and the floor with instant calls, which are closer than one round can tell."""
FAR_BEHIND = [("burst", "smythe"), ("recorded", "LangGraph"), *(("lopsided", x) for x in PEERS)]
"""Long trials that lose by 60% or more on their own. They share the machine, to save minutes."""
PARTS = [*TARGETS, *UNITS, "growth", "start"]

Scores = dict[str, dict[str, list[float]]]


class Trial:
    def __init__(self, folder: Path, engine: str, workload: Workload, python: str) -> None:
        self.sim, self._engine, self._workload, self._python = Simulator(), engine, workload, python
        self.product = Product(folder, self.sim)
        self.product.env["TEMPORAL_BINARY"] = str(temporal_binary())
        if engine == FLOOR:
            self.product.env |= {"TEMPORAL_TUNING": " ".join(TUNING), **SERVER_ENVIRONMENT}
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


def measure(chosen: dict[str, Workload], python: str | None, rounds: int) -> Scores:
    """With more than one round, every trial has the machine to itself."""
    engines = [OURS, *PEERS] if python else [OURS]
    scores: Scores = {name: defaultdict(list) for name in chosen}

    def take(name: str, engine: str) -> None:
        scores[name][engine].append(score := timed(engine, chosen[name], python))
        print(f"{name}: {engine} {score:.3f}", file=sys.stderr)

    shared = [each for each in FAR_BEHIND if each[0] in chosen and python and rounds == 1]
    for name in chosen:
        close = [OURS, *([FLOOR] if python else [])] if name in UNITS else []
        others = [each for each in engines if each not in close and (name, each) not in shared]
        for engine in close * max(rounds, CLOSE_ROUNDS) + others * rounds:
            take(name, engine)
    with ThreadPoolExecutor(len(FAR_BEHIND)) as threads:
        running = []
        for each in shared:
            running.append(threads.submit(take, *each))
            time.sleep(4)  # one start-up at a time
        for each in running:
            each.result()
    return {name: {x: by[x] for x in [*engines, FLOOR] if x in by} for name, by in scores.items()}


def title(name: str) -> str:
    return f"{name}, {UNITS.get(name, 'times the bound')}"


def spread(name: str, scores: list[float]) -> str:
    places = 1 if name in UNITS else 3
    low, middle, high = (f"{pick(scores):.{places}f}" for pick in (min, median, max))
    return f"{middle} ({low}-{high})" if len(scores) > 1 else middle


def comparison(scores: Scores) -> list[list[str]]:
    columns = list(dict.fromkeys(engine for by in scores.values() for engine in by))
    rows = [
        [title(name), *(spread(name, by[each]) if each in by else "" for each in columns)]
        for name, by in scores.items()
    ]
    return [["Workload", *columns], *rows]


def verdict(measure: str, figure: float, most: float, places: int) -> list[str]:
    shown = [f"{each:.{places}f}" for each in (figure, most)]
    return [measure, *shown, "yes" if figure <= most else "no"]


def verdicts(scores: Scores) -> Iterator[list[str]]:
    for name, by in scores.items():
        if name in TARGETS:
            yield verdict(title(name), median(by[OURS]), TARGETS[name], 3)
        elif FLOOR in by:
            measure = f"{title(name)}, against the plain loop on the same server"
            yield verdict(measure, median(by[OURS]), median(by[FLOOR]), 1)


def growth(scores: Scores) -> list[str]:
    """`burst` is the run of 1,000 nodes."""
    known = scores.get("burst", {}).get(OURS)
    small = median(known or [timed(OURS, workloads.side_by_side(1000), None)])
    large = timed(OURS, workloads.side_by_side(10_000), None)
    measure = f"a node among 10,000, times one among 1,000 ({large:.1f} and {small:.1f} ms)"
    return verdict(measure, large / small, MOST_GROWTH, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="the Python of a virtualenv with peers/requirements.txt")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", nargs="*", choices=[*PARTS, "kill"], default=PARTS)
    parser.add_argument("--dags", type=Path, default=DATA / "dags")
    parser.add_argument("--out", type=Path, default=Path("build/bench"))
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    standard = workloads.standard(given.dags)
    chosen = {name: each for name, each in standard.items() if name in given.only}
    if scores := measure(chosen, given.peers, given.rounds):
        tables.publish(given.out, comparison(scores))
        titled = {title(name): by for name, by in scores.items()}
        (given.out / "speed.svg").write_text(chart.bars(titled, OURS))
    if judged := [*verdicts(scores), *([growth(scores)] if "growth" in given.only else [])]:
        tables.publish(given.out, [["Target", "Measured", "At most", "Met"], *judged])
    if "start" in given.only:
        tables.publish(given.out, scale.start_times())
    if "kill" in given.only:
        engines = [OURS, *PEERS] if given.peers else [OURS]
        repeats = [repeated_after_a_kill(engine, given.peers) for engine in engines]
        rows = [["After kill -9", *engines], ["calls repeated, with 8 in flight", *repeats]]
        tables.publish(given.out, rows)


if __name__ == "__main__":
    main()
