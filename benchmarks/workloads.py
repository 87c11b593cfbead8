"""Graph shapes for timing."""

import json
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from tests.support.graphs import node


class Workload(NamedTuple):
    seconds: dict[str, float]
    needs: dict[str, list[str]]
    concurrency: int

    def nodes(self) -> list[dict]:
        return [node(id, self.needs.get(id, []), {"sleep": s}) for id, s in self.seconds.items()]

    def critical_path(self) -> float:
        ends: dict[str, float] = {}
        needs = {id: self.needs.get(id, []) for id in self.seconds}
        for id in TopologicalSorter(needs).static_order():
            ends[id] = self.seconds[id] + max((ends[each] for each in needs[id]), default=0)
        return max(ends.values())

    def score(self, makespan: float) -> float:
        """Times the bound that no scheduler beats or, for instant calls, milliseconds a step."""
        bound = max(self.critical_path(), sum(self.seconds.values()) / self.concurrency)
        return makespan / bound if bound else 1000 * makespan / len(self.seconds)


def side_by_side(count: int, seconds: float = 0) -> Workload:
    return Workload({f"n{n}": seconds for n in range(count)}, {}, 64)


def in_line(count: int, seconds: float = 0) -> Workload:
    needs = {f"n{n}": [f"n{n - 1}"] for n in range(1, count)}
    return Workload({f"n{n}": seconds for n in range(count)}, needs, 8)


def lopsided() -> Workload:
    """Many short reads are listed ahead of one long line of work, and a memo needs both."""
    reads, line = {f"read{n}": 1.5 for n in range(56)}, in_line(8, 1.5)
    return Workload(
        {**reads, **line.seconds, "memo": 1.5}, {**line.needs, "memo": [*reads, "n7"]}, 8
    )


def recorded(file: Path) -> Workload:
    """A recorded scientific workflow, scaled to a critical path of 20 s."""
    data = json.loads(file.read_text("utf-8"))
    tasks = data["nodes"] if isinstance(data, dict) else data
    ids = {task["id"]: f"t{number}" for number, task in enumerate(tasks)}
    needs = {ids[task["id"]]: [ids[each] for each in task["depends_on"]] for task in tasks}
    whole = Workload({ids[task["id"]]: task["runtime_s"] for task in tasks}, needs, 32)
    scale = 20 / whole.critical_path()
    return whole._replace(seconds={id: round(s * scale, 3) for id, s in whole.seconds.items()})


def standard(dags: Path) -> dict[str, Workload]:
    file = dags / "viralrecon-dirt02-001.json"
    return {
        "fanout": side_by_side(192, 5.8),
        "lopsided": lopsided(),
        **({"recorded": recorded(file)} if file.exists() else {}),
        "chain": in_line(100),
        "burst": side_by_side(1000),
    }
