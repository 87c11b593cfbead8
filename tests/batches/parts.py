"""A map of items, and what is asked of every run that has batches."""

import pytest

from tests.support.graphs import eventually


def items(count, id="m", first=0, **each):
    over = [f"item {number}" for number in range(first, first + count)]
    each = {"label": "Do ${item}", "max_tokens": 1000, **each}
    return {"id": id, "kind": "map", "over": over, "each": each}


def once_each(count):
    return {f"item {number}": 1 for number in range(count)}


def assert_settled(state, sim):
    """The run's cost is the bill, and the provider holds nothing."""
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd, abs=1e-12)
    assert (state.unconfirmed_usd, state.batches, sim.held) == (0, [], [])


async def sent(handle, batches=1):
    """The state, once it has the providers' ids of this many batches."""

    async def has_them():
        state = await handle.status()
        assert state.is_open, state.error
        return sum(bool(batch.id) for batch in state.batches) == batches and state

    return await eventually(has_them)
