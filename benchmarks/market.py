"""Scores routing against an oracle: python benchmarks/market.py WORLD.py [--runs]

WORLD.py defines `World(seed, liar)`, with `agents`, `tasks()`, `share_of_oracle` and `liar_share`.
"""

import argparse
import asyncio
import runpy
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from smythe_temporal import AgentMetadata, Bid, Market, MarketPolicy, Reputation
from smythe_temporal.market.auction import Auctioneer
from smythe_temporal.market.reputation import OVERALL, Standings, TaskOutcome

SEEDS = range(1, 6)
TASK = "a task"
POLICIES: dict[str, dict[str, Any]] = {
    "default": {},
    "default, no share cap": {"max_agent_task_share": 1},
    "ucb": {"bid_strategy": "ucb"},
    "thompson_sampling": {"bid_strategy": "thompson_sampling"},
}


async def directly(world: Any, policy: MarketPolicy) -> None:
    agents = {agent.id: agent for agent in world.agents}
    bids = [
        (AgentMetadata(id=id), Bid(**agent.bid(TASK)) if hasattr(agent, "bid") else None)
        for id, agent in agents.items()
    ]
    standings: dict[str, Standings] = defaultdict(Standings)
    for category in world.tasks():
        auctioneer = Auctioneer(policy, category, standings[category], standings[OVERALL])
        (winner,) = auctioneer.hold(TASK, bids).winner_ids
        said = await agents[winner](TASK)
        figures = {"quality": said["quality"], "reward": said["quality"], "cost": said["cost"]}
        for each in (category, OVERALL):
            outcomes = [TaskOutcome(agent_id=winner, **figures)]
            standings[each] = standings[each].after(outcomes, policy)


async def through_runs(world: Any, policy: MarketPolicy) -> None:
    market = Market(world.agents, market=policy, reputation=Reputation())
    started, tasks = time.monotonic(), 0
    for category in world.tasks():
        await market.execute(TASK, task_category=category)
        tasks += 1
    print(f"{tasks} runs, {(time.monotonic() - started) / tasks:.2f} s each")


def report(name: str, liar: bool, worlds: list[Any]) -> None:
    shares = [world.share_of_oracle for world in worlds]
    spread = f" ({min(shares):.1%} to {max(shares):.1%})" if len(shares) > 1 else ""
    lies = f"; the liar wins {fmean(world.liar_share for world in worlds):.1%}" if liar else ""
    print(f"{name}: {fmean(shares):.2%} of the oracle{spread}{lies}", flush=True)


async def main(world_file: str, runs: bool) -> None:
    new_world = runpy.run_path(world_file)["World"]
    if runs:
        for way in (directly, through_runs):
            await way(world := new_world(1, liar=True), MarketPolicy(seed=1))
            report(f"seed 1, {way.__name__}", True, [world])
        return
    for name, options in POLICIES.items():
        for liar in (False, True):
            worlds = [new_world(seed, liar=liar) for seed in SEEDS]
            for seed, world in zip(SEEDS, worlds, strict=True):
                await directly(world, MarketPolicy(seed=seed, **options))
            report(name, liar, worlds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world")
    parser.add_argument("--runs", action="store_true", help="one world, each task a real run")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.world, arguments.runs))
