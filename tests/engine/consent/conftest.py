import asyncio

import pytest

from smythe_temporal import Swarm, tool


@pytest.fixture
def effects():
    """What has happened in the world, counted outside the product."""
    return []


@pytest.fixture
def bank(home, effects):
    """A Swarm with tools and activities that act, and some that do not."""

    async def wire(usd: int) -> str:
        effects.append(usd)
        return "sent"

    async def publish(text: str = "") -> str:
        effects.append(text)
        return "published"

    @tool(read_only=True)
    async def balance() -> str:
        return "1000"

    @tool(approvers=["cfo"])
    async def pay(what: str = "") -> str:
        effects.append(f"paid {what}")
        return "paid"

    async def hang() -> str:
        effects.append("hung")
        await asyncio.sleep(3600 if effects.count("hung") == 1 else 0)
        return "done"

    @tool(approvers="treasurer")
    async def hang_guarded() -> str:
        return await hang()

    return Swarm(tools=[wire, balance, pay], activities=[publish, balance, pay, hang, hang_guarded])
