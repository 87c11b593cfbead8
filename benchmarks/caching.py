"""Three passes over each document, cached and not: python -m benchmarks.caching FOLDER"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from smythe_temporal import Swarm
from tests.support.graphs import graph
from tests.support.product import environment, kill_all_in
from tests.support.simulator import Simulator

PERSONA = "You abstract contracts for a deal team, and never guess at a clause that is not there."
QUESTIONS = {
    "control": "What follows a change of control?",
    "liability": "What is liability capped at?",
    "ending": "Who may end the agreement, and when?",
}
REPLY = {"id": "pass", "pad": 1600, "sleep": 0.1}
"""About 400 tokens. Its entry exists only when it ends, which is the worst for the cache."""
AGENT = {"name": "Reviewer", "persona": PERSONA}
PASSES = {id: {"label": f"{ask}\n\n${{item}}", "agent": AGENT} for id, ask in QUESTIONS.items()}
OVER_DOCS = {"kind": "map", "over": "docs"}
INNER = {"kind": "subgraph", "nodes": [{"id": id, **each} for id, each in PASSES.items()]}
GRAPHS = {
    "three maps": [{"id": id, **OVER_DOCS, "each": each} for id, each in PASSES.items()],
    "one map of three nodes": [{"id": "all", **OVER_DOCS, "each": INNER}],
}


async def bill(simulator: Simulator, nodes: list[dict], docs: Path, is_cached: bool) -> float:
    simulator.calls.clear()
    simulator.cache.__init__()
    simulator.cache.is_on = is_cached
    result = await Swarm(max_budget_usd=100).execute_async(graph(*nodes), docs=docs)
    assert abs(result.total_cost_usd - simulator.billed_usd) < 1e-6
    return simulator.billed_usd


async def main(home: Path, docs: Path) -> None:
    simulator = Simulator()
    simulator.brain = lambda request: REPLY
    os.environ.update(environment(home, simulator))
    print("| Graph | Calls | Uncached | Cached | Share | Estimate |\n" + "| --- " * 6 + "|")
    try:
        for name, nodes in GRAPHS.items():
            full, cached = [await bill(simulator, nodes, docs, each) for each in (False, True)]
            estimate = (await Swarm().estimate_async(graph(*nodes), docs=docs)).estimated_cost_usd
            figures = f"${full:.2f} | ${cached:.2f} | {cached / full:.1%} | ${estimate:.2f}"
            print(f"| {name} | {len(simulator.calls)} | {figures} |")
    finally:
        simulator.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            asyncio.run(main(Path(folder), Path(sys.argv[1])))
        finally:
            kill_all_in(Path(folder))
